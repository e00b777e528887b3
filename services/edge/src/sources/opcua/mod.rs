//! An OPC UA server: read through one subscription, and written to through its nodes.
//!
//! Whatever goes wrong with the connection, the session or the subscription, all three are made
//! anew, and the break is a gap. A bad node spoils only its own tag.

mod address;
mod link;
mod probe;
mod readings;
mod registers;
mod rows;
mod settings;
mod subscription;
mod trust;
mod value;

use std::time::Duration;

pub use probe::Options;
pub(crate) use probe::probe;
pub(crate) use settings::Settings;

use self::address::Address;
use self::link::{Link, Server};
use self::readings::{Plan, Readings};
use self::registers::Nodes;
use crate::writeback::WriteBack;
use crate::{Device, Feed, Interests};

/// The longest that a setpoint waits for its turn.
const GLANCE: Duration = Duration::from_millis(5);

struct Client {
    server: Server,
    plan: Plan,
    write_back: WriteBack<Address>,
}

impl Client {
    fn session(&mut self, feed: &mut Feed) -> anyhow::Result<()> {
        let link = Link::open(&self.server)?;
        let mut notices = subscription::start(&link, &self.plan)?;
        let mut readings = Readings::new(&self.plan, notices.interval);
        let mut nodes = Nodes::new(&link);
        while !feed.stopped() {
            if let Some(notice) = notices.next(&link, GLANCE)? {
                let taken = notice.taken;
                feed.complain(notice.complaint.clone());
                feed.send(readings.take(notice), taken);
            }
            self.write_back.serve(feed, &mut nodes, Duration::ZERO);
        }
        Ok(())
    }
}

impl Device for Client {
    fn interests(&self) -> Interests {
        self.write_back.interests()
    }

    fn run(mut self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        feed.persist(|feed| self.session(feed));
        Ok(())
    }
}
