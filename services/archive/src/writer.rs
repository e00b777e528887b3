//! Writes rows in the background, each asset's in their order, and tries until it succeeds.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use takt_archive::{Archive, Rows};
use takt_log::{Error, Receipt};
use takt_telemetry::Vital;
use takt_telemetry::metrics::METRICS;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::upkeep::Upkeep;

const AT_ONCE: usize = 8;
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Writer {
    archive: Archive,
    upkeep: Arc<Upkeep>,
    vital: Vital,
    turns: Semaphore,
    runtime: Handle,
    stop: CancellationToken,
}

/// The writes of one asset. After one has been given up, none follows, so a folder has no hole.
pub(crate) struct Queue {
    writer: Arc<Writer>,
    last: Option<Shared<BoxFuture<'static, Result<(), Error>>>>,
    /// Whoever takes the asset over writes its rows again, so there is no need to go on trying.
    handed_over: CancellationToken,
}

impl Writer {
    pub fn new(
        archive: Archive,
        upkeep: Arc<Upkeep>,
        vital: Vital,
        stop: CancellationToken,
    ) -> Self {
        vital.well();
        Self {
            turns: Semaphore::new(AT_ONCE),
            runtime: Handle::current(),
            archive,
            upkeep,
            vital,
            stop,
        }
    }

    pub fn queue(self: &Arc<Self>) -> Queue {
        Queue {
            writer: self.clone(),
            last: None,
            handed_over: self.stop.child_token(),
        }
    }

    async fn write(&self, rows: Arc<Rows>, give_up: CancellationToken) -> Result<(), Error> {
        loop {
            let turn = self.turns.acquire().await;
            let (archive, rows) = (self.archive.clone(), rows.clone());
            let written = tokio::task::spawn_blocking(move || archive.write(&rows)).await;
            drop(turn);
            let error = match written.map_err(|panic| Error(panic.to_string()))? {
                Ok(written) => {
                    self.vital.well();
                    written.into_iter().for_each(|it| self.upkeep.note(it));
                    return Ok(());
                }
                Err(error) => error,
            };
            METRICS.archive_failures.with_label_values(&["write"]).inc();
            self.vital.ailing(format!("cannot write to {error}"));
            let paused = give_up.run_until_cancelled(tokio::time::sleep(RETRY));
            paused.await.ok_or(Error(error.0))?;
        }
    }
}

impl Queue {
    pub fn push(&mut self, rows: Rows) {
        if rows.is_empty() {
            return;
        }
        let (writer, earlier) = (self.writer.clone(), self.last.take());
        let give_up = self.handed_over.clone();
        let task = self.writer.runtime.spawn(async move {
            if let Some(earlier) = earlier {
                earlier.await?;
            }
            writer.write(Arc::new(rows), give_up).await
        });
        let result = task.map(|ended| ended.map_err(|panic| Error(panic.to_string()))?);
        self.last = Some(result.boxed().shared());
    }

    /// Blocks until the writes so far have ended. The next receipt tells how.
    pub fn wait(&self) {
        if let Some(last) = self.last.clone() {
            let _ = self.writer.runtime.block_on(last);
        }
    }

    /// For all the writes so far.
    pub fn receipt(&self) -> Option<Receipt> {
        let (last, (done, receipt)) = (self.last.clone()?, Receipt::pending());
        let forward = async move { drop(done.send(last.await)) };
        self.writer.runtime.spawn(forward);
        Some(receipt)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.handed_over.cancel();
    }
}
