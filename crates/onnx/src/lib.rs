//! Writes ONNX files, in operator set 17.

mod messages;

use prost::Message;

const IR_VERSION: i64 = 8;
const OPERATOR_SET: i64 = 17;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug)]
pub enum Element {
    /// f32.
    Float = 1,
    /// i64.
    Long = 7,
    /// f64.
    Double = 11,
}

/// A setting of an operator.
#[derive(Clone, Copy, Debug)]
pub enum Attribute<'a> {
    /// One number.
    Float(f32),
    /// One whole number.
    Int(i64),
    /// Several.
    Ints(&'a [i64]),
}

/// A tensor of a graph.
#[derive(Clone, Debug)]
pub struct Value(String);

/// A graph under construction.
#[derive(Default)]
pub struct Graph(messages::Graph);

impl Graph {
    /// Adds an input. Its first axes may have any length, and go by name.
    pub fn input(&mut self, name: &str, element: Element, free: &[&str], fixed: &[usize]) -> Value {
        self.0.input.push(declared(name, element, free, fixed));
        Value(name.into())
    }

    /// A constant.
    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> Value {
        self.constant(Element::Float, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// A constant.
    pub fn doubles(&mut self, shape: &[usize], values: &[f64]) -> Value {
        self.constant(Element::Double, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// A constant vector.
    pub fn longs(&mut self, values: &[i64]) -> Value {
        self.constant(Element::Long, &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    /// Applies an operator.
    pub fn op(&mut self, operator: &str, inputs: &[&Value]) -> Value {
        self.op_with(operator, inputs, &[])
    }

    /// Applies an operator that has settings.
    pub fn op_with(&mut self, operator: &str, inputs: &[&Value], attributes: &[(&str, Attribute)]) -> Value {
        let attribute = attributes.iter().map(|&(name, value)| {
            let named = messages::Attribute { name: name.into(), ..Default::default() };
            match value {
                Attribute::Float(value) => messages::Attribute { kind: 1, f: Some(value), ..named },
                Attribute::Int(value) => messages::Attribute { kind: 2, i: Some(value), ..named },
                Attribute::Ints(values) => messages::Attribute { kind: 7, ints: values.to_vec(), ..named },
            }
        });
        let output = format!("{operator}_{}", self.0.node.len());
        let input = inputs.iter().map(|input| input.0.clone()).collect();
        self.0.node.push(messages::Node {
            input,
            output: vec![output.clone()],
            op_type: operator.into(),
            attribute: attribute.collect(),
        });
        Value(output)
    }

    /// Applies an operator to a tensor and one number.
    pub fn op_scalar(&mut self, operator: &str, input: &Value, scalar: f32) -> Value {
        let scalar = self.floats(&[], &[scalar]);
        self.op(operator, &[input, &scalar])
    }

    /// Applies an operator whose second input is a list, such as `Reshape` with a shape or `ReduceSum` with axes.
    pub fn op_list(&mut self, operator: &str, input: &Value, list: &[i64]) -> Value {
        let list = self.longs(list);
        self.op(operator, &[input, &list])
    }

    /// The `k` smallest of each row, rising, and their places.
    pub fn smallest(&mut self, input: &Value, k: usize) -> [Value; 2] {
        let k = self.longs(&[k as i64]);
        let values = self.op_with("TopK", &[input, &k], &[("largest", Attribute::Int(0))]);
        let places = format!("{}_places", values.0);
        self.0.node.last_mut().into_iter().for_each(|node| node.output.push(places.clone()));
        [values, Value(places)]
    }

    /// Reorders the axes.
    pub fn transpose(&mut self, input: &Value, order: &[i64]) -> Value {
        self.op_with("Transpose", &[input], &[("perm", Attribute::Ints(order))])
    }

    /// Converts the elements.
    pub fn cast(&mut self, input: &Value, to: Element) -> Value {
        self.op_with("Cast", &[input], &[("to", Attribute::Int(to as i64))])
    }

    /// A part of one axis.
    pub fn narrow(&mut self, input: &Value, axis: i64, start: usize, length: usize) -> Value {
        let [starts, ends, axes] = [start as i64, (start + length) as i64, axis].map(|value| self.longs(&[value]));
        self.op("Slice", &[input, &starts, &ends, &axes])
    }

    /// `input · weight + bias`, for a weight of `[inputs, outputs]`.
    pub fn linear(&mut self, input: &Value, weight: &[f32], bias: &[f32]) -> Value {
        let (weight, bias) =
            (self.floats(&[weight.len() / bias.len(), bias.len()], weight), self.floats(&[bias.len()], bias));
        let product = self.op("MatMul", &[input, &weight]);
        self.op("Add", &[&product, &bias])
    }

    /// The file, with one output of `[batch, width]`. `None` if it would pass the format's limit of 2 GB.
    pub fn finish(
        mut self,
        output: &Value,
        name: &str,
        width: usize,
        metadata: Vec<(&str, String)>,
    ) -> Option<Vec<u8>> {
        let input = vec![output.0.clone()];
        self.0.node.push(messages::Node {
            input,
            output: vec![name.into()],
            op_type: "Identity".into(),
            attribute: Vec::new(),
        });
        self.0.output.push(declared(name, Element::Float, &["batch"], &[width]));
        let model = messages::Model {
            ir_version: IR_VERSION,
            producer_name: "halflit".into(),
            graph: messages::Graph { name: "halflit".into(), ..self.0 },
            opset_import: messages::OperatorSet { version: OPERATOR_SET },
            metadata_props: metadata
                .into_iter()
                .map(|(key, value)| messages::Entry { key: key.into(), value })
                .collect(),
        };
        (model.encoded_len() <= i32::MAX as usize).then(|| model.encode_to_vec())
    }

    fn constant(&mut self, element: Element, shape: &[usize], raw_data: Vec<u8>) -> Value {
        let (name, dims) =
            (format!("constant_{}", self.0.initializer.len()), shape.iter().map(|&extent| extent as i64).collect());
        self.0.initializer.push(messages::Tensor { dims, data_type: element as i32, name: name.clone(), raw_data });
        Value(name)
    }
}

fn declared(name: &str, element: Element, free: &[&str], fixed: &[usize]) -> messages::ValueInfo {
    let free = free.iter().map(|&name| messages::Dimension { dim_value: None, dim_param: Some(name.into()) });
    let fixed = fixed.iter().map(|&extent| messages::Dimension { dim_value: Some(extent as i64), dim_param: None });
    let tensor_type =
        messages::TensorType { elem_type: element as i32, shape: messages::Shape { dim: free.chain(fixed).collect() } };
    messages::ValueInfo { name: name.into(), kind: messages::Type { tensor_type } }
}
