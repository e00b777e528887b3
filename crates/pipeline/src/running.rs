//! A job together with its state, behind an interface that is the same for every job.

use std::any::Any;
use std::sync::Arc;

use takt_wire::{Applied, Command, Moment};

use crate::drift::Gauge;
use crate::{Desk, Event, Job, Output, Shelf};

/// Fails if something cannot be written in postcard, or read from it.
pub type Coded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Pieces, scores and states cross this interface in postcard. Empty bytes mean none.
pub trait Running: Any + Send {
    fn outputs(&self) -> Vec<Output>;
    fn patience_ns(&self) -> i64;
    fn segment(&mut self, events: &[Event<'_>], moment: Moment) -> Coded<Vec<u8>>;
    fn score(&mut self, pieces: &[u8], shelf: &mut Shelf, gauge: &mut Gauge) -> Coded<Vec<u8>>;
    fn decide(&mut self, scores: &[u8], desk: &mut Desk<'_>) -> Coded<()>;
    fn blind(&self) -> Option<String>;
    fn command(&mut self, command: &Command, desk: &mut Desk<'_>) -> Option<Result<(), String>>;
    fn applied(&mut self, applied: &Applied, desk: &mut Desk<'_>);
    fn save(&self) -> Coded<Vec<u8>>;
    fn restore(&mut self, saved: &[u8]) -> Coded<()>;
    fn reset(&mut self);
    fn between_operations(&self) -> bool;
    /// Takes what is still valid of another's states.
    fn inherit(&mut self, before: &dyn Running) -> Coded<()>;
    fn tags(&self) -> Vec<&str>;
    fn estimates(&self) -> Option<String>;
}

/// Starts a job with no memory.
pub fn start<J: Job>(job: Arc<J>) -> Box<dyn Running> {
    let states = Default::default();
    Box::new(Started { job, states })
}

struct Started<J: Job> {
    job: Arc<J>,
    /// A service that runs one step leaves the other two as they began.
    states: (J::Segmenting, J::Scoring, J::Deciding),
}

fn encode<T: serde::Serialize>(items: &[T]) -> Coded<Vec<u8>> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    Ok(postcard::to_vec(items)?)
}

impl<J: Job> Running for Started<J> {
    fn outputs(&self) -> Vec<Output> {
        self.job.outputs()
    }

    fn patience_ns(&self) -> i64 {
        self.job.patience_ns()
    }

    fn segment(&mut self, events: &[Event<'_>], moment: Moment) -> Coded<Vec<u8>> {
        let mut pieces = Vec::new();
        for event in events {
            self.job
                .segment(&mut self.states.0, *event, moment, &mut pieces);
        }
        encode(&pieces)
    }

    fn score(&mut self, pieces: &[u8], shelf: &mut Shelf, gauge: &mut Gauge) -> Coded<Vec<u8>> {
        let mut scores = Vec::new();
        for piece in postcard::from_bytes::<Vec<J::Piece>>(pieces)? {
            if gauge.is_watching() {
                self.job
                    .inputs(&piece, &mut |input, value| gauge.see(input, value));
            }
            self.job
                .score(&mut self.states.1, piece, shelf, &mut scores);
        }
        encode(&scores)
    }

    fn decide(&mut self, scores: &[u8], desk: &mut Desk<'_>) -> Coded<()> {
        for score in postcard::from_bytes::<Vec<J::Score>>(scores)? {
            self.job.decide(&mut self.states.2, score, desk);
        }
        Ok(())
    }

    fn blind(&self) -> Option<String> {
        self.job.blind(&self.states.2)
    }

    fn command(&mut self, command: &Command, desk: &mut Desk<'_>) -> Option<Result<(), String>> {
        self.job.command(&mut self.states.2, command, desk)
    }

    fn applied(&mut self, applied: &Applied, desk: &mut Desk<'_>) {
        self.job.applied(&mut self.states.2, applied, desk);
    }

    fn save(&self) -> Coded<Vec<u8>> {
        Ok(postcard::to_vec(&self.states)?)
    }

    fn restore(&mut self, saved: &[u8]) -> Coded<()> {
        self.states = postcard::from_bytes(saved)?;
        Ok(())
    }

    fn reset(&mut self) {
        self.states = Default::default();
    }

    fn between_operations(&self) -> bool {
        self.job.between_operations(&self.states.0)
    }

    fn inherit(&mut self, before: &dyn Running) -> Coded<()> {
        if let Some(before) = (before as &dyn Any).downcast_ref::<Self>() {
            self.restore(&before.save()?)?;
            let (segmenting, scoring, deciding) = &mut self.states;
            self.job.inherit(&before.job, segmenting, scoring, deciding);
        }
        Ok(())
    }

    fn tags(&self) -> Vec<&str> {
        self.job.tags()
    }

    fn estimates(&self) -> Option<String> {
        self.job.estimates()
    }
}
