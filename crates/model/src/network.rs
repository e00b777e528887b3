//! An ONNX network, run on the caller's thread.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use ort::session::Session;
use ort::value::TensorRef;

use crate::{Error, runtime};

/// Takes and gives `f32` tensors, flat and in row-major order. An input's first dimension is the
/// batch, whose size follows from the number of values.
#[derive(Debug)]
pub struct Network {
    session: Mutex<Session>,
    /// Each input's name, and the shape of one example.
    inputs: Vec<(String, Vec<usize>)>,
    outputs: Vec<String>,
}

fn failed(cause: impl Display) -> Error {
    Error::Network(cause.to_string())
}

impl Network {
    pub fn load(onnx: &[u8]) -> Result<Self, Error> {
        let builder = Session::builder(runtime::environment()?).map_err(failed)?;
        let builder = builder.with_intra_threads(1).map_err(failed)?;
        let mut builder = builder.with_inter_threads(1).map_err(failed)?;
        let session = builder.commit_from_memory(onnx).map_err(failed)?;
        let mut inputs = Vec::new();
        for input in session.inputs() {
            let name = input.name();
            let fixed = |size: &i64| usize::try_from(*size).ok().filter(|size| *size > 0);
            let example = (input.dtype().tensor_shape())
                .and_then(|shape| shape.get(1..)?.iter().map(fixed).collect())
                .ok_or_else(|| {
                    failed(format!("input {name:?} must be a batch of one fixed shape"))
                })?;
            inputs.push((name.into(), example));
        }
        Ok(Self {
            inputs,
            outputs: session
                .outputs()
                .iter()
                .map(|output| output.name().into())
                .collect(),
            session: Mutex::new(session),
        })
    }

    /// Feeds the only input, and gives the first output.
    pub fn run(&self, values: &[f32]) -> Result<Vec<f32>, Error> {
        let ([(input, _)], [output, ..]) = (&self.inputs[..], &self.outputs[..]) else {
            return Err(failed("it must have one input, and an output"));
        };
        self.run_named(&[(input, values)], [output])
            .map(|[values]| values)
    }

    pub fn run_named<const N: usize>(
        &self,
        inputs: &[(&str, &[f32])],
        outputs: [&str; N],
    ) -> Result<[Vec<f32>; N], Error> {
        let mut results = [const { Vec::new() }; N];
        let mut tensors = Vec::new();
        for &(name, values) in inputs {
            let shape = self.shape(name, values.len())?;
            // ONNX Runtime's recurrent operators do not survive an empty batch.
            if values.is_empty() {
                return Ok(results);
            }
            tensors.push((
                name,
                TensorRef::from_array_view((shape, values)).map_err(failed)?,
            ));
        }
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let computed = session.run(tensors).map_err(failed)?;
        for (result, name) in results.iter_mut().zip(outputs) {
            let output = computed.get(name);
            let output = output.ok_or_else(|| failed(format!("it has no output {name:?}")))?;
            result.extend_from_slice(output.try_extract_tensor().map_err(failed)?.1);
        }
        Ok(results)
    }

    fn shape(&self, input: &str, values: usize) -> Result<Vec<usize>, Error> {
        let found = self.inputs.iter().find(|(name, _)| name == input);
        let (_, example) = found.ok_or_else(|| failed(format!("it has no input {input:?}")))?;
        let size = example
            .iter()
            .fold(1usize, |size, n| size.saturating_mul(*n));
        if !values.is_multiple_of(size) {
            let cause =
                format!("input {input:?} takes examples of {size} values, but got {values}");
            return Err(failed(cause));
        }
        Ok([&[values / size], &example[..]].concat())
    }
}
