//! A simulated machine behind an OPC UA server on loopback, which takt-edge reaches as any other.

use std::fmt::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use opcua::sync::Mutex;
use opcua::types::{DataTypeId, DataValue, DateTime, NodeId, StatusCode};
use opcua_server::address_space::VariableBuilder;
use opcua_server::diagnostics::NamespaceMetadata;
use opcua_server::node_manager::memory::{SimpleNodeManager, simple_node_manager};
use opcua_server::{Server, ServerBuilder, ServerHandle};
use takt_edge::{Device, Edge};
use takt_simulator::Machine;
use takt_wire::{Samples, time};

const NAMESPACE: &str = "urn:takt:demo";
const TICK_MS: u64 = 5;
const QUEUE: usize = 1000;

/// What the server shows of its machine.
pub struct Nodes {
    /// Numbers that the machine reports once a period.
    pub tags: Vec<String>,
    pub period_ns: i64,
    /// Numbers that it reports now and then.
    pub events: Vec<String>,
    pub setpoint: &'static str,
    pub limits: RangeInclusive<f64>,
}

/// Serves the machine for as long as the runtime lasts, and gives the device that reads and writes
/// it. `start` makes the machine, given the time at which it starts.
pub fn serve(
    nodes: &Nodes,
    start: impl FnOnce(i64) -> Box<dyn Machine>,
) -> anyhow::Result<Box<dyn Device>> {
    let folder = tempfile::tempdir()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let (server, handle) = build(port, folder.path())?;
    let space = Space::of(handle)?;
    let (start_ns, started) = (takt_telemetry::clock(), Instant::now());
    let machine = Arc::new(Mutex::new(start(start_ns)));
    let settings = folder.path().join("edge.toml");
    std::fs::write(&settings, space.lay_out(nodes, port)?)?;
    space.take_setpoints(nodes.setpoint, machine.clone());
    tokio::spawn(server.run_with(tokio::net::TcpListener::from_std(listener)?));
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_millis(TICK_MS)).await;
            let now_ns = start_ns + started.elapsed().as_nanos() as i64;
            let reading = machine.lock().advance(now_ns);
            reading.samples.iter().for_each(|table| space.show(table));
            machine.lock().news();
        }
    });
    let source = Edge::load(&settings)?.sources.pop();
    Ok(source.context("the settings have no source")?.device)
}

fn build(port: u16, pki_dir: &std::path::Path) -> anyhow::Result<(Server, ServerHandle)> {
    let namespace = NamespaceMetadata {
        namespace_uri: NAMESPACE.into(),
        ..NamespaceMetadata::default()
    };
    let mut builder = ServerBuilder::new_anonymous("Takt's simulated machine")
        .application_uri(NAMESPACE)
        .host(Ipv4Addr::LOCALHOST.to_string())
        .port(port)
        .pki_dir(pki_dir)
        .subscription_poll_interval_ms(TICK_MS)
        // The standard's own nodes take long to build, and nothing here reads them.
        .without_node_managers()
        .with_node_manager(simple_node_manager(namespace, "machine"));
    let limits = &mut builder.limits_mut().subscriptions;
    limits.min_sampling_interval_ms = 0.0;
    limits.min_publishing_interval_ms = TICK_MS as f64;
    limits.max_monitored_item_queue_size = QUEUE;
    limits.max_queued_notifications = QUEUE;
    builder.build().map_err(anyhow::Error::msg)
}

/// The server's nodes.
struct Space {
    handle: ServerHandle,
    manager: Arc<SimpleNodeManager>,
    namespace: u16,
}

impl Space {
    fn of(handle: ServerHandle) -> anyhow::Result<Self> {
        let manager = handle.node_managers().get_of_type();
        let namespace = handle.get_namespace_index(NAMESPACE);
        let (manager, namespace) = manager.zip(namespace).context("the server has no nodes")?;
        Ok(Self {
            handle,
            manager,
            namespace,
        })
    }

    fn id(&self, tag: &str) -> NodeId {
        NodeId::new(self.namespace, tag.to_owned())
    }

    fn command(&self, setpoint: &str) -> NodeId {
        self.id(&format!("set.{setpoint}"))
    }

    /// Makes the nodes, and gives the `edge.toml` that names them.
    fn lay_out(&self, nodes: &Nodes, port: u16) -> anyhow::Result<String> {
        let mut space = self.manager.address_space().write();
        let variable = |id: &NodeId, name: &str| {
            VariableBuilder::new(id, name, name).data_type(DataTypeId::Double)
        };
        let command = self.command(nodes.setpoint);
        variable(&command, nodes.setpoint)
            .writable()
            .insert(&mut *space);
        let mut toml = format!(
            "[sources.machine]\nasset = 'machine'\n[sources.machine.opcua]\n\
             url = 'opc.tcp://127.0.0.1:{port}'\nsecurity = 'none'\nperiod_ms = {}\n\
             write.{} = {{ address = '{command}', min = {:?}, max = {:?} }}\n",
            nodes.period_ns / time::MILLISECOND,
            nodes.setpoint,
            nodes.limits.start(),
            nodes.limits.end(),
        );
        for (table, names) in [("tags", &nodes.tags), ("events", &nodes.events)] {
            for name in names {
                let id = self.id(name);
                variable(&id, name).insert(&mut *space);
                writeln!(toml, "{table}.{name} = '{id}'")?;
            }
        }
        Ok(toml)
    }

    /// The node reads as the value that the machine took.
    fn take_setpoints(&self, name: &'static str, machine: Arc<Mutex<Box<dyn Machine>>>) {
        let (nodes, held) = (
            self.manager.inner(),
            Arc::new(Mutex::new(DataValue::null())),
        );
        let shown = held.clone();
        nodes.add_read_callback(self.command(name), move |_, _, _| Ok(shown.lock().clone()));
        nodes.add_write_callback(self.command(name), move |written, _| {
            let Some(value) = written.value.and_then(|value| value.as_f64()) else {
                return StatusCode::BadTypeMismatch;
            };
            let Ok(taken) = machine.lock().apply(name, value, None) else {
                return StatusCode::BadOutOfRange;
            };
            *held.lock() = DataValue::new_now(taken);
            StatusCode::Good
        });
    }

    fn show(&self, table: &Samples) {
        let ids: Vec<_> = table.columns.iter().map(|it| self.id(&it.name)).collect();
        for (row, time_ns) in table.time_ns.iter().enumerate() {
            let stamp = DateTime::from(DateTime::ymd(1970, 1, 1).ticks() + time_ns / 100);
            let values = ids.iter().zip(&table.columns).map(|(id, column)| {
                let value = match column.value(row) {
                    takt_wire::Value::Number(number) => DataValue::new_at(number, stamp),
                    _ => DataValue::new_at_status((), stamp, StatusCode::BadNoData),
                };
                (id, None, value)
            });
            if let Err(status) = self.manager.set_values(self.handle.subscriptions(), values) {
                tracing::warn!("the simulated machine has a tag without a node ({status})");
            }
        }
    }
}
