//! What is known of a cut besides its signals: the tool's age and the cutting settings.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use takt_formats::{Error, Labels};

const MAX_CHOICES: usize = 20;

/// A column of `--context`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A number that rises over each tool's life.
    Age,
    Number,
    /// One of these names.
    Choice(Vec<String>),
}

/// The context of one cut, as numbers.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub age: f64,
    pub settings: Vec<f64>,
}

/// Whether a column never falls over a tool's life, and does rise in some.
fn is_age(numbers: &[Option<f64>], tools: &[String]) -> bool {
    let (mut last, mut rose) = (HashMap::new(), false);
    for (number, tool) in numbers.iter().zip(tools) {
        match number.and_then(|number| Some(number - last.insert(tool, number)?)) {
            Some(step) if step < 0.0 => return false,
            Some(step) => rose |= step > 0.0,
            None => {}
        }
    }
    rose
}

/// Finds each named column's role in a labels table. Only the first that could be an age is one.
pub fn discover(labels: &Labels, names: &[String], tools: &[String]) -> Result<Vec<Column>, Error> {
    let mut columns: Vec<Column> = Vec::new();
    for name in names {
        let aged = columns.iter().any(|column| column.role == Role::Age);
        let role = match labels.numbers(name) {
            Ok(numbers) if !aged && is_age(&numbers, tools) => Role::Age,
            Ok(_) => Role::Number,
            Err(no_numbers) => {
                let texts = BTreeSet::from_iter(labels.texts(name)?.into_iter().flatten());
                // A slip in a column of numbers must not turn them into names.
                let numeric = texts.iter().filter(|text| text.parse::<f64>().is_ok());
                if texts.len() > MAX_CHOICES || 2 * numeric.count() > texts.len() {
                    return Err(no_numbers);
                }
                Role::Choice(texts.into_iter().collect())
            }
        };
        let name = name.clone();
        columns.push(Column { name, role });
    }
    Ok(columns)
}

impl Column {
    /// The column's cells in a labels table, spelled as tags are.
    pub fn cells(&self, labels: &Labels) -> Result<Vec<Option<String>>, Error> {
        if let Role::Choice(_) = self.role {
            return labels.texts(&self.name);
        }
        let numbers = labels.numbers(&self.name)?.into_iter();
        Ok(numbers.map(|cell| cell.map(|n| n.to_string())).collect())
    }

    /// Adds the column's value to a context.
    pub fn encode(&self, value: Option<&str>, context: &mut Context) -> Result<(), String> {
        let name = &self.name;
        let value = value.ok_or_else(|| format!("{name} is not known"))?;
        let number = || {
            let number = value.parse::<f64>().ok().filter(|n| n.abs() < 1e15);
            number.ok_or_else(|| format!("{name} is {value:?}, and not a number"))
        };
        match &self.role {
            Role::Age => context.age = number()?.max(0.0),
            Role::Number => context.settings.push(number()?),
            Role::Choice(names) => {
                let is_it = |name: &String| name.to_lowercase() == value.to_lowercase();
                if !names.iter().any(is_it) {
                    return Err(format!("{name} is {value:?}, which training never saw"));
                }
                // Of two names, the second says nothing that the first does not.
                let skipped = usize::from(names.len() == 2);
                let flags = names[skipped..].iter().map(|name| f64::from(is_it(name)));
                context.settings.extend(flags);
            }
        }
        Ok(())
    }
}

/// Fails with the first column that has no usable value.
pub fn encode(
    columns: &[Column],
    value: impl Fn(usize) -> Option<String>,
) -> Result<Context, String> {
    let mut context = Context::default();
    for (at, column) in columns.iter().enumerate() {
        column.encode(value(at).as_deref(), &mut context)?;
    }
    Ok(context)
}
