//! Builds an ONNX file, operator by operator.
//!
//! Every tensor that enters or leaves is of `f32`, and its first dimension is a batch of any size.

mod proto;

use prost::Message;

/// Old enough for any runtime in use.
const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;

/// A tensor in a [`Graph`].
#[derive(Clone, Debug)]
pub struct Value(String);

/// An operator's attribute.
#[derive(Clone, Copy, Debug)]
pub enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
}

#[derive(Debug, Default)]
pub struct Graph {
    graph: proto::Graph,
    values: usize,
}

impl Graph {
    /// `shape` is that of one example.
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Value {
        self.graph
            .input
            .push(proto::ValueInfo::batch_of(name, shape));
        Value(name.into())
    }

    /// `shape` is that of one example.
    pub fn output(&mut self, name: &str, value: &Value, shape: &[usize]) {
        self.graph
            .output
            .push(proto::ValueInfo::batch_of(name, shape));
        self.node("Identity", &[value], &[], vec![name.into()]);
    }

    /// In row-major order.
    pub fn constant(&mut self, shape: &[usize], values: &[f32]) -> Value {
        assert_eq!(shape.iter().product::<usize>(), values.len());
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.initializer(proto::FLOAT, shape, bytes.collect())
    }

    /// A constant list, such as the shape that `Reshape` takes.
    fn integers(&mut self, values: &[i64]) -> Value {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.initializer(proto::INT64, &[values.len()], bytes.collect())
    }

    /// Any operator of opset 17, such as `Relu`. Gives its first output.
    pub fn op(
        &mut self,
        op: &str,
        inputs: &[&Value],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Value {
        let [output] = self.op_with_outputs(op, inputs, attributes);
        output
    }

    pub fn op_with_outputs<const N: usize>(
        &mut self,
        op: &str,
        inputs: &[&Value],
        attributes: &[(&str, Attribute<'_>)],
    ) -> [Value; N] {
        let names = [(); N].map(|()| self.fresh_name());
        self.node(op, inputs, attributes, names.to_vec());
        names.map(Value)
    }

    /// `x · weights + bias`, with weights of shape `[inputs, outputs]`.
    pub fn dense(&mut self, x: &Value, weights: &[f32], bias: &[f32]) -> Value {
        let weights = self.constant(&[weights.len() / bias.len(), bias.len()], weights);
        let bias = self.constant(&[bias.len()], bias);
        self.op("Gemm", &[x, &weights, &bias], &[])
    }

    /// Over the last dimension.
    pub fn softmax(&mut self, x: &Value) -> Value {
        self.op("Softmax", &[x], &[])
    }

    /// `shape` is that of one example.
    pub fn reshape(&mut self, x: &Value, shape: &[usize]) -> Value {
        let sizes = shape.iter().map(|size| *size as i64);
        let shape = self.integers(&[-1].into_iter().chain(sizes).collect::<Vec<_>>());
        self.op("Reshape", &[x, &shape], &[])
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.graph.name = "takt".into();
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "takt".into(),
            graph: Some(self.graph),
            opset_import: vec![proto::OperatorSet { version: OPSET }],
        };
        model.encode_to_vec()
    }

    fn fresh_name(&mut self) -> String {
        self.values += 1;
        format!("_{}", self.values)
    }

    fn initializer(&mut self, data_type: i32, shape: &[usize], raw_data: Vec<u8>) -> Value {
        let name = self.fresh_name();
        self.graph.initializer.push(proto::Tensor {
            dims: shape.iter().map(|size| *size as i64).collect(),
            data_type,
            name: name.clone(),
            raw_data,
        });
        Value(name)
    }

    fn node(
        &mut self,
        op: &str,
        inputs: &[&Value],
        attributes: &[(&str, Attribute<'_>)],
        output: Vec<String>,
    ) {
        let encode = |&(name, attribute): &(&str, Attribute<'_>)| {
            let (kind, i, ints) = match attribute {
                Attribute::Int(int) => (proto::ATTRIBUTE_INT, Some(int), Vec::new()),
                Attribute::Ints(ints) => (proto::ATTRIBUTE_INTS, None, ints.to_vec()),
            };
            let name = name.into();
            proto::Attribute {
                name,
                i,
                ints,
                kind,
            }
        };
        self.graph.node.push(proto::Node {
            input: inputs.iter().map(|value| value.0.clone()).collect(),
            output,
            op_type: op.into(),
            attribute: attributes.iter().map(encode).collect(),
        });
    }
}

#[cfg(test)]
mod tests {
    use takt_model::{Network, runtime};

    use super::*;

    #[test]
    fn a_built_graph_runs_on_a_batch_of_any_size() {
        let mut graph = Graph::default();
        let image = graph.input("image", &[2, 2]);
        let flat = graph.reshape(&image, &[4]);
        let sum = graph.dense(&flat, &[1.0; 4], &[0.5]);
        graph.output("sum", &sum, &[1]);
        runtime::allow_download();
        let network = Network::load(&graph.into_bytes()).unwrap();

        let two = [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 4.0];
        assert_eq!(network.run(&two).unwrap(), [0.5, 10.5]);
        assert_eq!(network.run(&two[4..]).unwrap(), [10.5]);
        assert!(network.run(&[]).unwrap().is_empty());
        let refusal = network.run(&two[3..]).unwrap_err().to_string();
        assert!(refusal.contains("examples of 4 values"));
    }
}
