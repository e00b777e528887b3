//! `/metrics`, `/healthz` and `/readyz`.

use std::io;
use std::net::SocketAddr;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;

use crate::{Health, metrics};

/// Binds, and serves in the background for as long as the process lives.
pub async fn serve(address: SocketAddr, health: Health) -> io::Result<SocketAddr> {
    serve_with(address, health, Router::new()).await
}

/// With `more` routes, which can ask for the peer's address.
pub async fn serve_with(
    address: SocketAddr,
    health: Health,
    more: Router,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot serve HTTP on {address}: {error}"),
        )
    })?;
    let address = listener.local_addr()?;
    let metrics = async || {
        (
            [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
            metrics::render(),
        )
    };
    let ready = async move || match health.complaints().as_slice() {
        [] => (StatusCode::OK, "ready\n".into()),
        complaints => (
            StatusCode::SERVICE_UNAVAILABLE,
            complaints.join("\n") + "\n",
        ),
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(ready))
        .merge(more)
        .into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}
