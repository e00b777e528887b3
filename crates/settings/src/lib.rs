//! Loads and checks settings files. Every mistake is reported at once, with its line.

mod calendar;
mod connections;
mod console;
mod credentials;
mod document;
mod history;
mod plant;
mod reference;
mod slips;
mod storage;

pub use calendar::{Calendar, Shift};
pub use connections::{Broker, Http, Kafka, Mqtt, Sasl};
pub use console::Console;
pub use credentials::{Certificates, Login, Secret};
pub use document::{Document, Mistakes};
pub use history::History;
pub use plant::{AssetSettings, JobSettings, Plant, default_data_dir, default_site};
pub use reference::reference;
pub use storage::{ArchiveSettings, Location, S3, Table};
