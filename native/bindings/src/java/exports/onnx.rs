//! ONNX models.

use crate::java::convert::{IntoJava, into_java, parts};
use crate::registry::Handle;
use corten::{Device, Result, Tensor, ensure};
use corten_onnx::{Model, Parameter, Precision, Role, Size, Text, Value};
use jni::JNIEnv;
use jni::objects::JObjectArray;
use std::path::Path;

/// In the sizes that cross, a shape or a size that is not known.
const UNKNOWN: i64 = -1;

struct Loaded(Model, Vec<Parameter>);

/// A run's results, with sequences spread out.
#[derive(Default)]
struct Spread {
    tensors: Vec<Tensor>,
    /// The output that each array is, or `UNKNOWN` for an item of a sequence.
    outputs: Vec<i64>,
    is_text: Vec<i64>,
    words: Vec<String>,
}

impl Spread {
    fn add(&mut self, value: &Value, output: i64) -> Result<()> {
        let tensor = match value {
            Value::Absent => return Ok(()),
            Value::Sequence(items) => return items.iter().try_for_each(|item| self.add(item, UNKNOWN)),
            Value::Tensor(tensor) => tensor,
            Value::Text(text) => {
                self.words.extend(text.strings()?.into_iter().map(String::from));
                &text.positions
            }
        };
        self.tensors.push(tensor.clone());
        self.outputs.push(output);
        self.is_text.push(matches!(value, Value::Text(_)).into());
        Ok(())
    }
}

into_java! {
    Loaded: JObjectArray<'local>, "[Ljava/lang/Object;", |env, loaded| {
        let Loaded(model, parameters) = loaded;
        let (names, are_trained, weights): (Vec<String>, Vec<i64>, Vec<Tensor>) =
            parameters.into_iter().map(|own| (own.name, i64::from(own.role == Role::Weight), own.value)).collect();
        let (names, are_trained) = (names.into_java(env)?.into(), are_trained.into_java(env)?.into());
        let handles = Handle::all([Handle::of_object(model)].into_iter().chain(weights.into_iter().map(Handle::new)))?;
        let handles = handles.into_java(env)?.into();
        parts(env, [names, are_trained, handles])
    };
    Spread: JObjectArray<'local>, "[Ljava/lang/Object;", |env, spread| {
        let words = if spread.is_text.contains(&1) { spread.words.into_java(env)?.into() } else { Default::default() };
        let kinds: Vec<i64> = spread.outputs.into_iter().zip(spread.is_text).flat_map(<[i64; 2]>::from).collect();
        let all = [words, kinds.into_java(env)?.into(), spread.tensors.into_java(env)?.into()];
        parts(env, all)
    };
}

fn with_model<R>(handle: Handle, read: impl FnOnce(&Model) -> R) -> Result<R> {
    Ok(read(&*handle.object()?))
}

/// Each input takes so many arrays, and an array of strings takes as many words as it has positions.
fn gathered(
    model: &Model,
    arrays: Vec<Tensor>,
    counts: &[i64],
    is_text: &[i64],
    words: Vec<String>,
) -> Result<Vec<Value>> {
    let mut words = words.into_iter();
    let mut value = |(array, &is_text): (Tensor, &i64)| match is_text {
        0 => Ok(Value::Tensor(array)),
        _ => Text::new(words.by_ref().take(array.size()).collect(), array.shape()).map(Value::Text),
    };
    let mut values = arrays.into_iter().zip(is_text).map(&mut value);
    let input = |(port, &count): (&corten_onnx::Port, &i64)| {
        let mut own = values.by_ref().take(count as usize).collect::<Result<Vec<_>>>()?;
        ensure!(port.is_sequence || own.len() < 2, "onnx", "the input '{}' is given twice", port.name);
        let is_sequence = port.is_sequence && !(port.is_optional && own.is_empty());
        Ok(if is_sequence { Value::Sequence(own.into()) } else { own.pop().unwrap_or_default() })
    };
    model.inputs.iter().zip(counts).map(input).collect()
}

natives! {
    /// Returns the parameters' names, 1 for each that is trained, and the handles of the model and then of its weights.
    /// A bad file is an `EngineException`.
    fn loadOnnx(path: String, has_folder: bool, precision: String) -> Loaded {
        Model::load(Path::new(&path), has_folder, Precision::named(&precision)?, Vec::new()).map(|(model, weights)| Loaded(model, weights))
    }

    /// Like `loadOnnx`, with the present weights of a model from the same file in place of the file's.
    fn reloadOnnx(path: String, has_folder: bool, precision: String, earlier: Handle, weights: Vec<Tensor>) -> Loaded {
        let tuned = earlier.object::<Model>()?.parameters.iter().copied().zip(weights).collect();
        Model::load(Path::new(&path), has_folder, Precision::named(&precision)?, tuned).map(|(model, weights)| Loaded(model, weights))
    }

    fn onnxNames(model: Handle, of_outputs: bool) -> Vec<String> {
        with_model(model, |model| if of_outputs { &model.outputs } else { &model.inputs }.iter().map(|port| port.name.clone()).collect())
    }

    /// For each input or output: 1 for a sequence, 1 if it is optional, its dtype or -1, its rank or -1, and its sizes.
    fn onnxTypes(model: Handle, of_outputs: bool) -> Vec<i64> {
        let listed = |port: &corten_onnx::Port| {
            let dtype = if let Some(corten_onnx::Element::Number(dtype)) = port.element { dtype as i64 } else { UNKNOWN };
            let rank = port.shape.as_ref().map_or(UNKNOWN, |shape| shape.len() as i64);
            let sizes = port.shape.iter().flatten().map(|size| if let Size::Fixed(len) = size { *len as i64 } else { UNKNOWN });
            [port.is_sequence.into(), port.is_optional.into(), dtype, rank].into_iter().chain(sizes).collect::<Vec<_>>()
        };
        with_model(model, |model| if of_outputs { &model.outputs } else { &model.inputs }.iter().flat_map(listed).collect())
    }

    /// As alternating keys and values.
    fn onnxMetadata(model: Handle) -> Vec<String> {
        with_model(model, |model| model.metadata.iter().cloned().flat_map(<[String; 2]>::from).collect())
    }

    /// The external data that a model's file names. A bad file is an `EngineException`.
    fn listOnnxData(path: String) -> Vec<String> { corten_onnx::data_files(Path::new(&path)) }

    fn onnxDataFiles(model: Handle) -> Vec<String> { with_model(model, |model| model.data_files.clone()) }
    fn onnxText(model: Handle) -> String { with_model(model, |model| model.text.clone()) }

    /// The arrays are the inputs and then the weights. An array of strings is one of its shape, and the next few words.
    /// Returns the results' words or null, each result's output or -1 with 1 if it is strings, and their handles.
    fn runOnnx(model: Handle, device: Device, arrays: Vec<Tensor>, counts: Vec<i64>, is_text: Vec<i64>, words: Vec<String>) -> Spread {
        let (model, mut arrays, mut spread) = (model.object::<Model>()?, arrays, Spread::default());
        let weights = arrays.split_off(is_text.len().min(arrays.len()));
        let results = model.run(gathered(&model, arrays, &counts, &is_text, words)?, weights, device)?;
        results.iter().zip(0..).try_for_each(|(value, output)| spread.add(value, output))?;
        Ok(spread)
    }
}
