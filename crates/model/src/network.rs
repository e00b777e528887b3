//! An ONNX network, run on the caller's thread.

use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use ort::session::Session;
use ort::value::TensorRef;

use crate::{Error, runtime};

/// Takes one `f32` tensor and gives its first output, both flat and in row-major order. The first
/// dimension is the batch, whose size follows from the number of values.
#[derive(Debug)]
pub struct Network {
    session: Mutex<Session>,
    /// The shape of one example.
    example: Vec<usize>,
    /// It was exported for a batch of one, so it is run once for each example.
    singly: bool,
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
        let ([input], [_, ..]) = (session.inputs(), session.outputs()) else {
            return Err(failed("it must have one input, and an output"));
        };
        let fixed = |size: &i64| usize::try_from(*size).ok().filter(|size| *size > 0);
        let example = (input.dtype().tensor_shape())
            .and_then(|shape| shape.get(1..)?.iter().map(fixed).collect())
            .ok_or_else(|| failed("its input must be a batch of examples of one fixed shape"))?;
        let batch = input.dtype().tensor_shape().and_then(|shape| shape.first());
        Ok(Self {
            singly: batch == Some(&1),
            session: Mutex::new(session),
            example,
        })
    }

    /// Dimensions of size 1 do not count, and an example may be taken flat.
    pub(crate) fn check(&self, example: &[usize], outputs: usize) -> Result<(), String> {
        let squeezed = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|n| *n != 1));
        let size: usize = example.iter().product();
        if ![example, &[size]]
            .map(squeezed)
            .contains(&squeezed(&self.example))
        {
            return Err(format!(
                "the network takes examples of shape {:?}, but the model has {example:?} to give it",
                self.example
            ));
        }
        let given = (self.run(&vec![0.0; 2 * size])).map_err(|error| error.to_string())?;
        if given.len() != 2 * outputs {
            let given = given.len() as f64 / 2.0;
            return Err(format!(
                "the network gives {given} numbers for each example, but the model needs {outputs}"
            ));
        }
        match given.iter().find(|number| !number.is_finite()) {
            Some(number) => Err(format!(
                "the network gives {number} for an example of zeros"
            )),
            None => Ok(()),
        }
    }

    pub fn run(&self, values: &[f32]) -> Result<Vec<f32>, Error> {
        let size = self.example.iter().copied().fold(1, usize::saturating_mul);
        if !values.len().is_multiple_of(size) {
            let cause = format!(
                "it takes examples of {size} values, but got {}",
                values.len()
            );
            return Err(failed(cause));
        }
        if values.is_empty() {
            return Ok(Vec::new());
        }
        if self.singly && values.len() > size {
            let each = values.chunks(size).map(|example| self.run(example));
            return Ok(each.collect::<Result<Vec<_>, _>>()?.concat());
        }
        let shape = [&[values.len() / size], &self.example[..]].concat();
        let batch = TensorRef::from_array_view((shape, values)).map_err(failed)?;
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let outputs = session.run(ort::inputs![batch]).map_err(failed)?;
        Ok(outputs[0].try_extract_tensor().map_err(failed)?.1.to_vec())
    }
}
