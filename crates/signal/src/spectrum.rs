//! How a signal's variance is spread over frequency.
//!
//! Frequencies are shares of the Nyquist frequency, from 0 to 1.

use std::f32::consts::TAU;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

/// Welch's estimate, on Hann frames that overlap by half.
#[derive(Clone)]
pub struct Welch {
    transform: Arc<dyn RealToComplex<f32>>,
    taper: Vec<f32>,
}

impl Welch {
    /// Frames have at least 4 samples.
    pub fn new(frame: usize) -> Self {
        let frame = frame.max(4);
        let hann = |at: usize| 1.0 - (TAU * (at as f32 + 0.5) / frame as f32).cos();
        let energy: f32 = (0..frame).map(|at| hann(at).powi(2)).sum();
        let gain = (energy * frame as f32).sqrt().recip();
        Self {
            transform: RealFftPlanner::new().plan_fft_forward(frame),
            taper: (0..frame).map(|at| gain * hann(at)).collect(),
        }
    }

    pub fn frame(&self) -> usize {
        self.taper.len()
    }

    /// The power in each of `frame / 2 + 1` bins, which add up to the variance within a frame.
    /// `None` if the signal is shorter than a frame.
    pub fn power(&self, signal: &[f32]) -> Option<Vec<f32>> {
        let frames = signal.windows(self.frame()).step_by(self.frame() / 2);
        let count = Some(frames.len()).filter(|count| *count > 0)? as f32;
        let mut tapered = self.transform.make_input_vec();
        let mut bins = self.transform.make_output_vec();
        let mut scratch = self.transform.make_scratch_vec();
        let mut power = vec![0.0; bins.len()];
        for frame in frames {
            let mean = frame.iter().sum::<f32>() / frame.len() as f32;
            for ((out, sample), taper) in tapered.iter_mut().zip(frame).zip(&self.taper) {
                *out = (sample - mean) * taper;
            }
            self.transform
                .process_with_scratch(&mut tapered, &mut bins, &mut scratch)
                .expect("the transform made its own buffers");
            for (at, (power, bin)) in power.iter_mut().zip(&bins).enumerate() {
                let has_mirror = at > 0 && 2 * at < frame.len();
                *power += bin.norm_sqr() * if has_mirror { 2.0 } else { 1.0 } / count;
            }
        }
        Some(power)
    }

    /// The power between each two neighbours of `edges`, which rise. A band holds its upper edge
    /// and not its lower.
    pub fn bands(&self, signal: &[f32], edges: &[f32]) -> Option<Vec<f32>> {
        let power = self.power(signal)?;
        let above = |edge: f32| ((edge * self.frame() as f32 / 2.0) as usize + 1).min(power.len());
        let band = |edges: &[f32]| power[above(edges[0])..above(edges[1])].iter().sum();
        Some(edges.windows(2).map(band).collect())
    }
}

/// The edges of `bands` equal bands.
pub fn even_edges(bands: usize) -> Vec<f32> {
    (0..=bands).map(|at| at as f32 / bands as f32).collect()
}

/// The edges of `bands` octaves, of which the lowest reaches down to 0.
pub fn octave_edges(bands: usize) -> Vec<f32> {
    let tops = (0..bands).rev().map(|below| 0.5f32.powi(below as i32));
    [0.0].into_iter().chain(tops).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_puts_its_variance_in_its_own_band() {
        let tone = |at| 7.0 + 3.0 * (TAU * 0.19 * at as f32).sin();
        let signal: Vec<f32> = (0..1000).map(tone).collect();
        for (edges, own) in [(even_edges(4), 1), (octave_edges(4), 2)] {
            let bands = Welch::new(128).bands(&signal, &edges).unwrap();
            assert!((bands[own] - 4.5).abs() < 0.05, "{bands:?}");
            assert!(bands.iter().sum::<f32>() - bands[own] < 0.01, "{bands:?}");
        }
    }

    #[test]
    fn less_than_a_frame_has_no_spectrum() {
        assert_eq!(Welch::new(64).power(&[1.0; 63]), None);
    }
}
