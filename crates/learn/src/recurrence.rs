//! The LSTM layer as one candle operation, with its own backward pass.
//!
//! Built from candle's small operations, it would spend its time on their bookkeeping.
//!
//! The weights have shape `[features + hidden + 1, 4 * hidden]`: they take a step's input, the last
//! output and a constant 1 to the gates in ONNX's order (input, output, forget, cell).

use std::sync::OnceLock;

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor};
use nalgebra::{DMatrixView, DMatrixViewMut};

/// From `[batch, steps, features]` to the last output, `[batch, hidden]`.
pub(crate) fn last_output(sequences: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let (batch, steps, features) = sequences.dims3()?;
    let recurrence = Recurrence {
        batch,
        steps,
        features,
        hidden: weights.dim(1)? / 4,
        tape: OnceLock::new(),
    };
    sequences
        .contiguous()?
        .apply_op2(&weights.contiguous()?, recurrence)
}

struct Recurrence {
    batch: usize,
    steps: usize,
    features: usize,
    hidden: usize,
    tape: OnceLock<Vec<Step>>,
}

/// What the backward pass needs of one step, with a row for each example.
struct Step {
    inputs: Vec<f32>,
    gates: Vec<f32>,
    cells_before: Vec<f32>,
    squashed_cells: Vec<f32>,
}

/// Lambert's continued fraction, within 1e-5. Unlike `f32::tanh` it is vectorised.
#[inline(always)]
fn tanh(x: f32) -> f32 {
    let x = x.clamp(-6.29, 6.29);
    let s = x * x;
    let above = (((s + 990.0) * s + 135_135.0) * s + 4_729_725.0) * s + 34_459_425.0;
    let below = (((45.0 * s + 13_860.0) * s + 945_945.0) * s + 16_216_200.0) * s + 34_459_425.0;
    x * above / below
}

/// Row-major values as nalgebra sees them: transposed.
fn columns(values: &[f32], height: usize) -> DMatrixView<'_, f32> {
    DMatrixView::from_slice(values, height, values.len() / height)
}

fn columns_mut(values: &mut [f32], height: usize) -> DMatrixViewMut<'_, f32> {
    DMatrixViewMut::from_slice(values, height, values.len() / height)
}

#[inline(always)]
fn quarters(gates: &[f32], hidden: usize) -> [&[f32]; 4] {
    [0, 1, 2, 3].map(|gate| &gates[gate * hidden..][..hidden])
}

impl Recurrence {
    fn width(&self) -> usize {
        self.features + self.hidden + 1
    }

    /// Where an example's features at a step begin.
    fn offset(&self, example: usize, step: usize) -> usize {
        (example * self.steps + step) * self.features
    }

    #[inline(always)]
    fn forward(&self, sequences: &[f32], weights: &[f32]) -> (Vec<f32>, Vec<Step>) {
        let (hidden, width) = (self.hidden, self.width());
        let mut outputs = vec![0.0; self.batch * hidden];
        let mut cells = outputs.clone();
        let mut tape = Vec::with_capacity(self.steps);
        for step in 0..self.steps {
            let mut inputs = Vec::with_capacity(self.batch * width);
            for (example, output) in outputs.chunks_exact(hidden).enumerate() {
                inputs.extend_from_slice(&sequences[self.offset(example, step)..][..self.features]);
                inputs.extend_from_slice(output);
                inputs.push(1.0);
            }
            let mut gates = vec![0.0; self.batch * 4 * hidden];
            columns(weights, 4 * hidden).mul_to(
                &columns(&inputs, width),
                &mut columns_mut(&mut gates, 4 * hidden),
            );
            let mut taken = Step {
                inputs,
                gates,
                cells_before: cells.clone(),
                squashed_cells: vec![0.0; cells.len()],
            };
            for (example, gates) in taken.gates.chunks_exact_mut(4 * hidden).enumerate() {
                let row = example * hidden..(example + 1) * hidden;
                let squashed = &mut taken.squashed_cells[row.clone()];
                advance(gates, &mut cells[row.clone()], squashed, &mut outputs[row]);
            }
            tape.push(taken);
        }
        (outputs, tape)
    }

    /// The slopes of the loss by the sequences and by the weights.
    #[inline(always)]
    fn backward(&self, weights: &[f32], mut by_outputs: Vec<f32>) -> (Vec<f32>, Vec<f32>) {
        let (hidden, width, features) = (self.hidden, self.width(), self.features);
        let transposed = columns(weights, 4 * hidden).transpose();
        let mut by_sequences = vec![0.0; self.offset(self.batch, 0)];
        let mut by_weights = vec![0.0; weights.len()];
        let mut by_cells = vec![0.0; by_outputs.len()];
        let mut by_gates = vec![0.0; 4 * by_outputs.len()];
        let mut by_inputs = vec![0.0; self.batch * width];
        let tape = self.tape.get().expect("the forward pass comes first");
        for (step, taken) in tape.iter().enumerate().rev() {
            for (example, by_gates) in by_gates.chunks_exact_mut(4 * hidden).enumerate() {
                let row = example * hidden..(example + 1) * hidden;
                taken.retreat(
                    example,
                    &by_outputs[row.clone()],
                    &mut by_cells[row],
                    by_gates,
                );
            }
            let by_gates = columns(&by_gates, 4 * hidden);
            let inputs = columns(&taken.inputs, width).transpose();
            columns_mut(&mut by_weights, 4 * hidden).gemm(1.0, &by_gates, &inputs, 1.0);
            transposed.mul_to(&by_gates, &mut columns_mut(&mut by_inputs, width));
            for (example, by_input) in by_inputs.chunks_exact(width).enumerate() {
                by_sequences[self.offset(example, step)..][..features]
                    .copy_from_slice(&by_input[..features]);
                by_outputs[example * hidden..][..hidden]
                    .copy_from_slice(&by_input[features..width - 1]);
            }
        }
        (by_sequences, by_weights)
    }
}

/// One example's step: activates its gates, and gives its new cells and outputs.
#[inline(always)]
fn advance(gates: &mut [f32], cells: &mut [f32], squashed: &mut [f32], outputs: &mut [f32]) {
    let hidden = cells.len();
    let (sigmoids, candidates) = gates.split_at_mut(3 * hidden);
    for gate in sigmoids {
        *gate = 0.5 + 0.5 * tanh(0.5 * *gate);
    }
    for candidate in candidates {
        *candidate = tanh(*candidate);
    }
    let [input, output, forget, candidate] = quarters(gates, hidden);
    let (squashed, outputs) = (&mut squashed[..hidden], &mut outputs[..hidden]);
    for unit in 0..hidden {
        cells[unit] = forget[unit] * cells[unit] + input[unit] * candidate[unit];
        squashed[unit] = tanh(cells[unit]);
        outputs[unit] = output[unit] * squashed[unit];
    }
}

impl Step {
    /// Carries one example's slopes back through [`advance`].
    #[inline(always)]
    fn retreat(
        &self,
        example: usize,
        by_outputs: &[f32],
        by_cells: &mut [f32],
        by_gates: &mut [f32],
    ) {
        let hidden = by_cells.len();
        let [input, output, forget, candidate] =
            quarters(&self.gates[example * 4 * hidden..], hidden);
        let before = &self.cells_before[example * hidden..][..hidden];
        let squashed = &self.squashed_cells[example * hidden..][..hidden];
        let (by_input, rest) = by_gates.split_at_mut(hidden);
        let (by_output, rest) = rest.split_at_mut(hidden);
        let (by_forget, rest) = rest.split_at_mut(hidden);
        let (by_candidate, by_outputs) = (&mut rest[..hidden], &by_outputs[..hidden]);
        for unit in 0..hidden {
            let (i, o, f, g) = (input[unit], output[unit], forget[unit], candidate[unit]);
            let by_cell =
                by_cells[unit] + by_outputs[unit] * o * (1.0 - squashed[unit] * squashed[unit]);
            by_input[unit] = by_cell * g * i * (1.0 - i);
            by_output[unit] = by_outputs[unit] * squashed[unit] * o * (1.0 - o);
            by_forget[unit] = by_cell * before[unit] * f * (1.0 - f);
            by_candidate[unit] = by_cell * i * (1.0 - g * g);
            by_cells[unit] = by_cell * f;
        }
    }
}

impl CustomOp2 for Recurrence {
    fn name(&self) -> &'static str {
        "lstm"
    }

    fn cpu_fwd(
        &self,
        sequences: &CpuStorage,
        at: &Layout,
        weights: &CpuStorage,
        from: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let sequences = &sequences.as_slice()?[at.start_offset()..];
        let weights = &weights.as_slice()?[from.start_offset()..][..from.shape().elem_count()];
        let (outputs, tape) = pulp::Arch::new().dispatch(
            #[inline(always)]
            || self.forward(sequences, weights),
        );
        self.tape.get_or_init(|| tape);
        Ok((CpuStorage::F32(outputs), (self.batch, self.hidden).into()))
    }

    fn bwd(
        &self,
        sequences: &Tensor,
        weights: &Tensor,
        _: &Tensor,
        by_outputs: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let (flat, by_outputs) = (values(weights)?, values(by_outputs)?);
        let (by_sequences, by_weights) = pulp::Arch::new().dispatch(
            #[inline(always)]
            || self.backward(&flat, by_outputs),
        );
        let like = |slopes, tensor: &Tensor| {
            Tensor::from_vec(slopes, tensor.shape(), tensor.device()).map(Some)
        };
        Ok((like(by_sequences, sequences)?, like(by_weights, weights)?))
    }
}

/// In row-major order.
pub(crate) fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}

#[cfg(test)]
mod tests {
    use candle_nn::ops::sigmoid;
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;
    use crate::training::uniform;

    fn plain(sequences: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let (batch, steps, _) = sequences.dims3()?;
        let zeros = |width| Tensor::zeros((batch, width), weights.dtype(), weights.device());
        let mut output = zeros(weights.dim(1)? / 4)?;
        let mut cell = output.clone();
        for step in 0..steps {
            let inputs = [sequences.get_on_dim(1, step)?, output, (zeros(1)? + 1.0)?];
            let gates = Tensor::cat(&inputs, 1)?
                .contiguous()?
                .matmul(weights)?
                .chunk(4, 1)?;
            cell = ((sigmoid(&gates[2])? * cell)? + sigmoid(&gates[0])? * gates[3].tanh()?)?;
            output = (sigmoid(&gates[1])? * cell.tanh()?)?;
        }
        Ok(output)
    }

    #[test]
    fn outputs_and_slopes_are_those_of_the_plain_lstm() -> Result<()> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for (batch, steps, features, hidden) in [(1, 1, 1, 1), (3, 7, 2, 5), (9, 12, 4, 19)] {
            let sequences = uniform(&[batch, steps, features], 8.0, &mut rng)?;
            let weights = uniform(&[features + hidden + 1, 4 * hidden], 0.6, &mut rng)?;
            let all = |output: Tensor| -> Result<Vec<f32>> {
                let slopes = (&output + 0.3)?.sqr()?.mean_all()?.backward()?;
                let by = |tensor| values(slopes.get(tensor).unwrap());
                Ok([values(&output)?, by(&sequences)?, by(&weights)?].concat())
            };
            let ours = all(last_output(&sequences, &weights)?)?;
            let theirs = all(plain(&sequences, &weights)?)?;
            assert_eq!(ours.len(), theirs.len());
            assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 5e-5));
        }
        Ok(())
    }
}
