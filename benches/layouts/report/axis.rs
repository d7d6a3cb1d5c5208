//! A chart's axis, with ticks at round numbers.
//!
//! To the plotting library every axis is linear. A logarithmic one is given logarithms, which leaves the
//! choice of ticks to us.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::prelude::Ranged;

use super::grouped;

const ROUND_STEPS: [f64; 3] = [1.0, 2.0, 5.0];
const MAX_LINEAR_STEPS: f64 = 8.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Spacing {
    /// From zero.
    Linear,
    Logarithmic,
}

impl Spacing {
    pub fn place(self, value: f64) -> f64 {
        if self == Self::Linear { value } else { value.log10() }
    }

    pub fn label(self, place: f64) -> String {
        let value = if self == Self::Linear { place } else { 10f64.powf(place) } as f32;
        match value.round() as u64 {
            whole if whole < 10 => value.to_string(),
            whole if whole % 1_000_000 == 0 => format!("{}M", whole / 1_000_000),
            whole @ 10_000.. if whole % 1000 == 0 => format!("{}k", whole / 1000),
            whole => grouped(whole),
        }
    }

    /// The places of round numbers that enclose these positive values.
    pub fn ticks(self, values: Range<f64>) -> Vec<f64> {
        let (low, high) = (values.start.log10() - 0.01, values.end.log10() + 0.01);
        if self == Self::Linear {
            let decade = 10f64.powf((values.end / MAX_LINEAR_STEPS).log10().floor());
            let mut steps = ROUND_STEPS.iter().map(|step| step * decade);
            let step = steps.find(|step| values.end < step * MAX_LINEAR_STEPS).unwrap_or(10.0 * decade);
            return (0..=(values.end / step) as u32 + 1).map(|number| f64::from(number) * step).collect();
        }
        let steps = if high - low > 3.0 { &ROUND_STEPS[..1] } else { &ROUND_STEPS };
        let ticks_in = |decade| steps.iter().map(move |step| f64::from(decade) + step.log10());
        let ticks: Vec<_> = (low.floor() as i32..=high.ceil() as i32).flat_map(ticks_in).collect();
        ticks[ticks.partition_point(|&tick| tick <= low) - 1..=ticks.partition_point(|&tick| tick < high)]
            .to_vec()
    }
}

pub struct Axis {
    pub places: Range<f64>,
    pub ticks: Vec<f64>,
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, place: &f64, (first, last): (i32, i32)) -> i32 {
        let share = (place - self.places.start) / (self.places.end - self.places.start);
        first + (f64::from(last - first) * share).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.places.clone()
    }
}
