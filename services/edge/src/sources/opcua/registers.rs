//! Nodes as registers: each is written in its own type.

use std::collections::HashMap;

use anyhow::{Context, anyhow, bail, ensure};
use opcua::types::{
    AttributeId, DataValue, NodeId, ReadValueId, TimestampsToReturn, Variant,
    VariantScalarTypeId as Type, WriteValue,
};

use super::Address;
use super::link::Link;
use super::value::{Cell, number};
use crate::writeback::Registers;

pub(super) struct Nodes<'a> {
    link: &'a Link,
    /// A type is forgotten when a write fails, since a new program may have changed it.
    types: HashMap<NodeId, Type>,
}

impl<'a> Nodes<'a> {
    pub fn new(link: &'a Link) -> Self {
        let types = HashMap::new();
        Self { link, types }
    }

    /// Runs `work` on the node, and names the node in an error.
    fn at<T>(
        &mut self,
        address: &Address,
        work: impl AsyncFnOnce(&mut Self, NodeId) -> anyhow::Result<T>,
    ) -> Result<T, String> {
        let Link { session, runtime } = self.link;
        let outcome = runtime.block_on(async {
            let known = address.resolve(session.encoding_context().read().namespaces());
            let id = match known {
                Ok(id) => id,
                Err(_) => address.resolve(&session.read_namespace_array().await?)?,
            };
            work(self, id).await
        });
        outcome.map_err(|error| format!("{address}: {error}"))
    }

    async fn attribute(&self, id: &NodeId, attribute: AttributeId) -> anyhow::Result<DataValue> {
        let asked = [ReadValueId::new(id.clone(), attribute)];
        let read = self
            .link
            .session
            .read(&asked, TimestampsToReturn::Neither, 0.0);
        read.await?.pop().context("the server gave no value")
    }

    async fn type_of(&mut self, id: &NodeId) -> anyhow::Result<Type> {
        if let Some(known) = self.types.get(id) {
            return Ok(*known);
        }
        let declared = self.attribute(id, AttributeId::DataType).await?;
        let Some(Variant::NodeId(data_type)) = &declared.value else {
            bail!("it is no variable ({})", declared.status());
        };
        let found = match Type::try_from(&**data_type) {
            Ok(found) if convert(0.0, found).is_some() => Some(found),
            // An enumeration, a derived or an abstract type travels as its present value does.
            _ => {
                let present = self.attribute(id, AttributeId::Value).await?.value;
                present
                    .filter(|it| number(it).is_some())
                    .and_then(|it| it.scalar_type_id())
            }
        };
        let found = found.context("it holds no number")?;
        self.types.insert(id.clone(), found);
        Ok(found)
    }

    async fn typed(&mut self, id: &NodeId, value: f64) -> anyhow::Result<Variant> {
        let node_type = self.type_of(id).await?;
        convert(value, node_type)
            .with_context(|| format!("its type, {node_type}, cannot hold {value}"))
    }
}

impl Registers for Nodes<'_> {
    type Address = Address;

    fn read(&mut self, address: &Address) -> Result<f64, String> {
        self.at(address, async |nodes, id| {
            match Cell::of(&nodes.attribute(&id, AttributeId::Value).await?) {
                Ok(Cell::Number(number)) => Ok(number),
                Ok(_) => bail!("it holds no number"),
                Err(why) => Err(anyhow!(why)),
            }
        })
    }

    fn nearest(&mut self, address: &Address, value: f64) -> Result<f64, String> {
        self.at(address, async |nodes, id| {
            number(&nodes.typed(&id, value).await?).context("it holds no number")
        })
    }

    fn write(&mut self, address: &Address, value: f64) -> Result<(), String> {
        self.at(address, async |nodes, id| {
            let asked = [WriteValue {
                node_id: id.clone(),
                attribute_id: AttributeId::Value as u32,
                // Many servers refuse a value that comes with a time or a status.
                value: DataValue::value_only(nodes.typed(&id, value).await?),
                ..WriteValue::default()
            }];
            let answer = nodes.link.session.write(&asked).await;
            let answer = answer.map_err(|error| anyhow!("the write was not confirmed: {error}"));
            let status = answer?.pop().context("the write was not confirmed")?;
            if !status.is_good() {
                nodes.types.remove(&id);
            }
            ensure!(status.is_good(), "the server refused the write ({status})");
            Ok(())
        })
    }
}

/// The nearest value of the type, unless it is out of the type's range.
fn convert(value: f64, to: Type) -> Option<Variant> {
    fn whole<T: TryFrom<i128> + Into<Variant>>(value: f64) -> Option<Variant> {
        T::try_from(value.round() as i128).ok().map(Into::into)
    }
    match to {
        _ if !value.is_finite() => None,
        Type::Double => Some(value.into()),
        Type::Float => Some(value as f32)
            .filter(|it| it.is_finite())
            .map(Into::into),
        Type::Boolean => [0.0, 1.0].contains(&value).then(|| (value == 1.0).into()),
        Type::SByte => whole::<i8>(value),
        Type::Byte => whole::<u8>(value),
        Type::Int16 => whole::<i16>(value),
        Type::UInt16 => whole::<u16>(value),
        Type::Int32 => whole::<i32>(value),
        Type::UInt32 => whole::<u32>(value),
        Type::Int64 => whole::<i64>(value),
        Type::UInt64 => whole::<u64>(value),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_rounded_to_its_type_and_never_wrapped_or_cut_off() {
        assert_eq!(convert(684.6, Type::Int16), Some(Variant::Int16(685)));
        assert_eq!(convert(1.0, Type::Boolean), Some(Variant::Boolean(true)));
        for (value, to) in [
            (255.6, Type::Byte),
            (-1.0, Type::UInt32),
            (1e19, Type::Int64),
            (1e39, Type::Float),
            (0.5, Type::Boolean),
            (f64::NAN, Type::Int32),
            (1.0, Type::String),
        ] {
            assert_eq!(convert(value, to), None, "{value} as {to}");
        }
    }
}
