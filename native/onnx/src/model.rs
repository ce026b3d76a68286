//! A loaded model. It holds no weights: each run brings them, so that they can be trained, moved and replaced.

use crate::graph::{Entry, Graph, Id, Source, Values};
use crate::plan::{Frame, Plan, Shared};
use crate::{Parameter, Port, Precision, Value, file, operators, parameters, passes, print, resolve};
use corten::{Device, Result, Tensor, ops};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

/// Constants up to this size stay on the host, where operators read them as settings.
const LARGEST_SETTING: usize = 64;

pub struct Model {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub metadata: Vec<(String, String)>,
    /// Where its external data lies, from its folder on.
    pub data_files: Vec<String>,
    /// The rewritten graph.
    pub text: String,
    /// By value.
    constants: Vec<Value>,
    /// The number of each weight among the file's values.
    pub parameters: Vec<Id>,
    /// Computes the values of these ids, which depend on no input.
    preparation: (Plan, Vec<Id>),
    plan: Plan,
    prepared: Mutex<Vec<Arc<Prepared>>>,
}

/// For one device and one set of weights.
struct Prepared {
    device: Device,
    weights: Vec<Tensor>,
    shared: Shared,
}

impl Model {
    /// Without a folder, as for the copy of a stream, external data is refused. Tuned weights, each with its
    /// number, replace the file's.
    pub fn load(
        path: &Path,
        has_folder: bool,
        precision: Precision,
        tuned: Vec<(Id, Tensor)>,
    ) -> Result<(Model, Vec<Parameter>)> {
        Model::read(path, has_folder, precision, tuned).map_err(|error| crate::of_file(path, error))
    }

    fn read(
        path: &Path,
        has_folder: bool,
        precision: Precision,
        tuned: Vec<(Id, Tensor)>,
    ) -> Result<(Model, Vec<Parameter>)> {
        let mut file = file::read(path, has_folder)?;
        let (mut graph, mut values) = resolve::resolve(&file)?;
        let (mut inputs, metadata) =
            (std::mem::take(&mut file.graph.inputs), std::mem::take(&mut file.metadata));
        let data_files = std::mem::take(&mut file.data_files);
        drop(file);
        let fed: HashSet<&str> = graph.inputs.iter().map(|&id| &*values.0[id].name).collect();
        inputs.retain(|port| fed.contains(&*port.name));
        need!(!graph.outputs.is_empty(), "its graph has no outputs");
        operators::build_all(&mut graph, &values, &inputs)?;

        passes::remove_identities(&mut graph, &values);
        parameters::choose(&graph, &mut values);
        for (id, weight) in tuned {
            need!(
                id < values.0.len() && values.stored(id).is_some_and(|own| own.shape() == weight.shape()),
                "it has changed since it was loaded"
            );
            values.0[id].stored = ops::to_device(&ops::stop_gradient(&weight)?, Device::Cpu)?.into();
        }
        passes::rewrite(&mut graph, &mut values, &inputs, precision)?;
        let mut preparation = passes::take_static(&mut graph, &mut values);
        passes::group_examples(&mut graph, &values);
        passes::join_chains(&mut graph, &values);
        [&mut graph, &mut preparation]
            .into_iter()
            .try_for_each(|own| operators::build_all(own, &values, &[]))?;

        let mut text = print::graph("run", &graph, &values, "");
        if !preparation.nodes.is_empty() {
            text.insert_str(0, &print::graph("once", &preparation, &values, ""));
        }
        let used: HashSet<Id> = [&graph, &preparation].into_iter().flat_map(Graph::captured).collect();
        let parameter = |(id, entry): (Id, &Entry)| match (entry.source, &entry.stored) {
            (Source::Parameter(role), Value::Tensor(value)) if used.contains(&id) => {
                Some((id, Parameter { name: entry.name.clone(), role, value: value.clone() }))
            }
            _ => None,
        };
        let (parameters, weights) = values.0.iter().enumerate().filter_map(parameter).unzip();
        let derived = preparation.outputs.clone();
        let model = Model {
            inputs,
            outputs: graph.output_ports.clone(),
            metadata,
            data_files,
            text,
            constants: constants(values, &used),
            parameters,
            preparation: (Plan::new(preparation), derived),
            plan: Plan::new(graph),
            prepared: Mutex::default(),
        };
        Ok((model, weights))
    }

    /// The weights are in the order in which [`Model::load`] gave them.
    pub fn run(&self, inputs: Vec<Value>, weights: Vec<Tensor>, device: Device) -> Result<Vec<Value>> {
        need!(
            inputs.len() == self.inputs.len(),
            "the model takes {} inputs, not {}",
            self.inputs.len(),
            inputs.len()
        );
        need!(
            weights.len() == self.parameters.len(),
            "the model has {} weights, not {}",
            self.parameters.len(),
            weights.len()
        );
        self.inputs.iter().zip(&inputs).try_for_each(|(port, given)| port.check(given))?;
        let prepared = self.prepare(weights, device)?;
        let outputs = self.plan.run(&mut Frame::new(&prepared.shared, device), inputs)?;
        outputs.into_iter().map(|value| moved(value, device, 0)).collect()
    }

    fn prepare(&self, weights: Vec<Tensor>, device: Device) -> Result<Arc<Prepared>> {
        // Other threads wait here, so that the work is done once.
        let mut kept = self.prepared.lock();
        let serves = |own: &&Arc<Prepared>| {
            own.device == device && own.weights.iter().zip(&weights).all(|(a, b)| a.is_same(b))
        };
        if let Some(found) = kept.iter().find(serves) {
            return Ok(found.clone());
        }
        kept.retain(|own| own.device != device);
        let placed = |value: Value| moved(value, device, LARGEST_SETTING + 1);
        let mut values = self.constants.iter().cloned().map(placed).collect::<Result<Vec<_>>>()?;
        self.parameters.iter().zip(&weights).for_each(|(&id, weight)| values[id] = weight.clone().into());
        let (mut shared, (plan, ids)) = (Shared::new(values), &self.preparation);
        for (&id, value) in ids.iter().zip(plan.run(&mut Frame::new(&shared, device), Vec::new())?) {
            shared.values[id] = placed(value)?;
        }
        shared.is_traced = shared.values.iter().any(is_traced);
        let prepared = Arc::new(Prepared { device, weights, shared });
        kept.extend((!prepared.shared.is_traced).then(|| prepared.clone()));
        Ok(prepared)
    }
}

fn constants(values: Values, used: &HashSet<Id>) -> Vec<Value> {
    let entries = values.0.into_iter().enumerate();
    entries
        .map(|(id, entry)| {
            if entry.source == Source::Constant && used.contains(&id) { entry.stored } else { Value::Absent }
        })
        .collect()
}

fn is_traced(value: &Value) -> bool {
    match value {
        Value::Sequence(items) => items.iter().any(is_traced),
        other => matches!(other, Value::Tensor(x) if x.is_traced()),
    }
}

/// Moves the tensors that have at least so many elements.
fn moved(value: Value, device: Device, least: usize) -> Result<Value> {
    Ok(match value {
        Value::Tensor(x) if x.size() >= least && x.device() != device => ops::to_device(&x, device)?.into(),
        Value::Sequence(items) => Value::sequence(
            items.iter().map(|item| moved(item.clone(), device, least)).collect::<Result<_>>()?,
        ),
        other => other,
    })
}
