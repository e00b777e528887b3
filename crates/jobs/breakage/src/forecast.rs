use crate::reference::Shape;
use serde::{Deserialize, Serialize};
pub struct Forecaster;
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forecasting;
impl Forecasting {
    pub const DISTANCES: usize = 0;
    pub fn interrupt(&mut self) {}
    pub fn take(&mut self, _: &Forecaster, _: &Shape, _: &[f32], _: usize) {}
    pub fn distances(&self, _: usize) -> [f32; 0] {
        []
    }
}
