//! Turns raw values into units, by the chain of scales in the `NI_Scale[n]_…` properties.

use std::collections::BTreeMap;

use super::bytes::{Properties, Property};
use super::segment::UNSCALED;
use crate::error::quoted;

const MAX_SCALES: u32 = 16;
/// A polynomial that does not state its size has this many coefficients.
const USUAL_COEFFICIENTS: f64 = 4.0;

/// Uses the scales of the first owner that has any. An error goes on from the channel's name.
pub(super) fn apply<'a>(
    mut raw: BTreeMap<u32, Vec<f64>>,
    mut owners: impl Iterator<Item = &'a Properties>,
) -> Result<Vec<f64>, String> {
    let Some((properties, mut number)) = owners.find_map(|own| Some((own, last_scale(own)?)))
    else {
        let only = raw.pop_first().filter(|_| raw.is_empty());
        let several = "has several raw values, and no scale that says which counts";
        return only.map(|(_, values)| values).ok_or(several.into());
    };
    let mut chain = Vec::new();
    while let Some(kind) = kind(properties, number) {
        let scale = Scale {
            properties,
            prefix: format!("NI_Scale[{number}]_{kind}"),
            kind,
        };
        number = scale.get("Input_Source").map_or(UNSCALED, |n| n as u32);
        chain.push(scale);
        if chain.len() > MAX_SCALES as usize {
            return Err("has scales that feed each other".into());
        }
    }
    let mut values = raw.remove(&number);
    for scale in chain.iter().rev() {
        scale.apply(values.as_deref_mut().unwrap_or_default())?;
    }
    values.ok_or("lacks the raw values that its scale needs".into())
}

fn kind(properties: &Properties, number: u32) -> Option<&str> {
    properties
        .get(&format!("NI_Scale[{number}]_Scale_Type"))?
        .text()
}

fn last_scale(properties: &Properties) -> Option<u32> {
    if properties.get("NI_Scaling_Status").and_then(Property::text) == Some("scaled") {
        return None;
    }
    match properties
        .get("NI_Number_Of_Scales")
        .and_then(Property::number)
    {
        Some(count) => (count as u32).checked_sub(1),
        None => (0..MAX_SCALES).rfind(|number| kind(properties, *number).is_some()),
    }
}

struct Scale<'a> {
    properties: &'a Properties,
    prefix: String,
    kind: &'a str,
}

impl Scale<'_> {
    fn get(&self, key: &str) -> Result<f64, String> {
        let name = format!("{}_{key}", self.prefix);
        let number = self.properties.get(&name).and_then(Property::number);
        number.ok_or_else(|| format!("lacks the property {name}"))
    }

    fn list(&self, key: &str, size: f64) -> Result<Vec<f64>, String> {
        let item = |place| self.get(&format!("{key}[{place}]"));
        (0..size as usize).map(item).collect()
    }

    fn apply(&self, values: &mut [f64]) -> Result<(), String> {
        let coefficients = match self.kind {
            "Linear" => vec![self.get("Y_Intercept")?, self.get("Slope")?],
            "Polynomial" => {
                let size = self.get("Coefficients_Size").unwrap_or(USUAL_COEFFICIENTS);
                self.list("Coefficients", size)?
            }
            "AdvancedAPI" => return Ok(()),
            other => {
                return Err(format!(
                    "has a scale of the type {}, and Takt knows only linear and polynomial ones; \
                     save it scaled",
                    quoted(other)
                ));
            }
        };
        for value in values {
            *value = coefficients
                .iter()
                .rfold(0.0, |sum, next| sum * *value + next);
        }
        Ok(())
    }
}
