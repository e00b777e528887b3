//! The broker of `takt run` on one machine: rumqttd, behind a front door of our own.
//!
//! rumqttd wants a port for each version of MQTT, and leaves Nagle's algorithm on. The front door
//! takes both versions on one port, and acknowledges every segment at once, so that no setpoint
//! waits 40 ms.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use rumqttd::{Broker, Config, ConnectionSettings, RouterConfig, ServerSettings};
use takt_settings::Login;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

use crate::retained::{Lookout, varint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The least that a CONNECT packet has, which includes its protocol level.
const CONNECT_HEAD: usize = 14;
const MAX_CONNECT_HEAD: usize = 4096;
const CLEAN_START: u8 = 2;
/// The CONNACK packets that refuse a login.
const NOT_AUTHORIZED_V4: &[u8] = &[0x20, 2, 0, 5];
const NOT_AUTHORIZED_V5: &[u8] = &[0x20, 3, 0, 0x87, 0];

/// Binds, and serves in the background for as long as the process lives.
pub async fn start(address: SocketAddr, login: Option<Login>) -> io::Result<takt_settings::Broker> {
    let door = TcpListener::bind(address).await.map_err(|error| {
        let advice = "to use a broker that runs there, set `url` under [mqtt]";
        io::Error::new(
            error.kind(),
            format!("cannot serve MQTT on {address}: {error}; {advice}"),
        )
    })?;
    let spare = || std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (v4, v5) = {
        let (first, second) = (spare()?, spare()?);
        (first.local_addr()?, second.local_addr()?)
    };
    let config = Config {
        router: RouterConfig {
            max_connections: 1000,
            max_outgoing_packet_count: 200,
            max_segment_size: 1 << 20,
            max_segment_count: 32,
            ..RouterConfig::default()
        },
        v4: Some(server(v4, login.as_ref())),
        v5: Some(server(v5, login.as_ref())),
        ..Config::default()
    };
    std::thread::spawn(move || Broker::new(config).start().map_err(Box::new));
    let up = async {
        while TcpStream::connect(v4).await.is_err() || TcpStream::connect(v5).await.is_err() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let late = |_| io::Error::other("the embedded MQTT broker did not start");
    tokio::time::timeout(CONNECT_TIMEOUT, up)
        .await
        .map_err(late)?;
    let (address, locked) = (door.local_addr()?, login.is_some());
    tokio::spawn(async move {
        loop {
            match door.accept().await {
                Ok((client, _)) => drop(tokio::spawn(admit(client, v4, v5, locked))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(takt_settings::Broker::embedded(address, login))
}

fn server(listen: SocketAddr, login: Option<&Login>) -> HashMap<String, ServerSettings> {
    let only = |login: &Login| [(login.name.clone(), login.password.reveal().into())].into();
    let settings = ServerSettings {
        name: "mqtt".into(),
        listen,
        tls: None,
        next_connection_delay_ms: 0,
        connections: ConnectionSettings {
            connection_timeout_ms: CONNECT_TIMEOUT.as_millis() as u16,
            // It adds a few bytes, and what it passes on must still fit the bridge's limit.
            max_payload_size: takt_mqtt::MAX_PACKET_BYTES as usize - 1024,
            max_inflight_count: 100,
            auth: login.map(only),
            external_auth: None,
            dynamic_filters: false,
        },
    };
    HashMap::from([(settings.name.clone(), settings)])
}

async fn admit(
    mut client: TcpStream,
    v4: SocketAddr,
    v5: SocketAddr,
    locked: bool,
) -> io::Result<()> {
    let mut head = tokio::time::timeout(CONNECT_TIMEOUT, read_connect(&mut client)).await??;
    let is_v5 = head[..CONNECT_HEAD]
        .windows(5)
        .any(|bytes| bytes == b"MQTT\x05");
    if is_v5 {
        start_clean_if_nameless(&mut head);
    }
    let mut broker = TcpStream::connect(if is_v5 { v5 } else { v4 }).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let mut lookout = Lookout::default();
    lookout.see(&head);
    broker.write_all(&head).await?;
    let ((from_client, mut to_client), (mut from_broker, to_broker)) =
        (client.split(), broker.split());
    let answer = async {
        // rumqttd hangs up on a wrong login without saying why.
        if locked && from_broker.peek(&mut [0]).await.unwrap_or(0) == 0 {
            let refusal = if is_v5 {
                NOT_AUTHORIZED_V5
            } else {
                NOT_AUTHORIZED_V4
            };
            to_client.write_all(refusal).await?;
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        pass_on(from_broker, to_client, |_| {}).await
    };
    let ask = pass_on(from_client, to_broker, |bytes| lookout.see(bytes));
    tokio::try_join!(ask, answer).map(drop)
}

/// The first packet, or as much of it as matters.
async fn read_connect(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; CONNECT_HEAD];
    client.read_exact(&mut packet).await?;
    let length = varint(&packet[1..]).map_or(0, |(length, digits)| 1 + digits + length);
    packet.resize(length.clamp(CONNECT_HEAD, MAX_CONNECT_HEAD), 0);
    client.read_exact(&mut packet[CONNECT_HEAD..]).await?;
    Ok(packet)
}

/// MQTT 5 lets a client with no id ask for its session, of which there is none. Paho does so when it
/// connects again, and rumqttd would refuse it for ever.
fn start_clean_if_nameless(connect: &mut [u8]) -> Option<()> {
    let flags = 1 + varint(&connect[1..])?.1 + b"\0\x04MQTT\x05".len();
    let properties = flags + 3;
    let (length, digits) = varint(connect.get(properties..)?)?;
    let is_nameless = connect
        .get(properties + digits + length..)?
        .starts_with(&[0, 0]);
    is_nameless.then(|| connect[flags] |= CLEAN_START)
}

async fn pass_on(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut see: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let count = from.read(&mut buffer).await?;
        if count == 0 {
            return to.shutdown().await;
        }
        see(&buffer[..count]);
        to.write_all(&buffer[..count]).await?;
        #[cfg(target_os = "linux")]
        from.as_ref().set_quickack(true)?;
    }
}
