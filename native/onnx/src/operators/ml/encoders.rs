//! Operators that look categories up.

use super::*;
use std::collections::HashMap;

/// The position of each key. Floats are known by their bits, with one NaN and one zero.
pub(super) enum Keys {
    Strings(HashMap<String, i64>),
    Integers(HashMap<i64, i64>),
    Floats(HashMap<u64, i64>),
}

fn bits(value: f64) -> u64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits()
}

impl Keys {
    /// The first of equal keys counts.
    pub fn of(keys: &Value) -> Result<Keys> {
        fn numbered<K: std::hash::Hash + Eq>(keys: Vec<K>) -> HashMap<K, i64> {
            keys.into_iter().enumerate().rev().map(|(at, key)| (key, at as i64)).collect()
        }
        Ok(match keys {
            Value::Text(text) => {
                Keys::Strings(numbered(text.strings()?.into_iter().map(String::from).collect()))
            }
            Value::Tensor(x) if x.dtype().is_inexact() => {
                Keys::Floats(numbered(x.to_vec()?.into_iter().map(bits).collect()))
            }
            other => Keys::Integers(numbered(other.tensor()?.to_vec()?)),
        })
    }

    /// -1 for what is no key.
    pub fn find(&self, given: &Value) -> Result<Vec<i64>> {
        let or_none = |found: Option<&i64>| found.copied().unwrap_or(-1);
        Ok(match self {
            Keys::Strings(all) => {
                given.text()?.strings()?.into_iter().map(|key| or_none(all.get(key))).collect()
            }
            Keys::Integers(all) => {
                given.tensor()?.to_vec()?.iter().map(|key| or_none(all.get(key))).collect()
            }
            Keys::Floats(all) => {
                given.tensor()?.to_vec()?.into_iter().map(|key| or_none(all.get(&bits(key)))).collect()
            }
        })
    }

    fn positions(&self, given: &Value) -> Result<Tensor> {
        Tensor::from_slice(&self.find(given)?, given.array()?.shape())
    }
}

/// The lists under a name, whose endings tell their types.
fn all_lists(b: &Build, name: &str) -> Result<Vec<Value>> {
    let named = |ending: &str| format!("{name}_{ending}");
    let forms = [
        b.ints(&named("int64s")).map(|all| Tensor::from_slice(&all, &[all.len()]).map(Value::Tensor)),
        b.texts(&named("strings")).map(|all| Value::of_strings(all.clone(), &[all.len()])),
        b.floats(&named("floats")).map(|all| vector(&all).map(Value::Tensor)),
        b.value(&named("tensor")).map(Ok),
    ];
    forms.into_iter().flatten().collect()
}

pub(super) fn list(b: &Build, name: &str) -> Result<Value> {
    all_lists(b, name)?
        .into_iter()
        .find(|own| own.array().is_ok_and(|x| x.size() > 0))
        .ok_or_else(|| bad!("it has no {name}"))
}

/// The default goes last, where the position -1 finds it.
fn lookup(b: &Build, keys: &Value, values: &Value) -> Result<impl Fn(&Value) -> Result<Value> + use<>> {
    let (text, int, float) =
        (b.text("default_string"), b.int("default_int64", -1), b.float("default_float", -0.0));
    let default = match (b.value("default_tensor"), values) {
        (Some(own), _) => own,
        (_, Value::Tensor(x)) => (if x.dtype().is_inexact() {
            Tensor::scalar(float, x.dtype())
        } else {
            Tensor::scalar(int, x.dtype())
        })?
        .into(),
        _ => Value::of_strings(vec![text.unwrap_or("_Unused".into())], &[])?,
    };
    need!(keys.array()?.size() == values.array()?.size(), "it has keys of {keys} and values of {values}");
    let table = Value::merged(&[values.clone(), default], |both| {
        ops::concat(&[ops::reshape(&both[0], &[-1])?, shaped(&both[1], &[1])?], 0)
    })?;
    let keys = Keys::of(keys)?;
    Ok(move |given: &Value| Ok(table.with_array(ops::take(table.array()?, &keys.positions(given)?, None)?)))
}

/// Numbers for strings, and strings for numbers.
fn both_ways(b: &Build, numbers: &Value, strings: &Value) -> Result<Kernel> {
    let ways = [lookup(b, numbers, strings)?, lookup(b, strings, numbers)?];
    Ok(valued(move |c| ways[usize::from(matches!(c.value(0), Value::Text(_)))](c.value(0))))
}

pub(super) fn labels(b: &Build) -> Result<Kernel> {
    if b.version() == 1 {
        let classes = list(b, "classes")?;
        return both_ways(b, &ops::iota(classes.array()?.size())?.into(), &classes);
    }
    let lookup = lookup(b, &list(b, "keys")?, &list(b, "values")?)?;
    Ok(valued(move |c| lookup(c.value(0))))
}

pub(super) fn categories(b: &Build) -> Result<Kernel> {
    let [numbers, strings] = &all_lists(b, "cats")?[..] else {
        return Err(bad!("it needs cats_int64s and cats_strings"));
    };
    both_ways(b, numbers, strings)
}

pub(super) fn one_hot(b: &Build) -> Result<Kernel> {
    let (categories, allows_unknown) = (list(b, "cats")?, b.int("zeros", 1) != 0);
    let (keys, depth) = (Keys::of(&categories)?, categories.array()?.size());
    Ok(one(move |c| {
        let found = keys.find(c.value(0))?;
        if let Some(at) = found.iter().position(|&own| own < 0).filter(|_| !allows_unknown) {
            return Err(bad!("the element at {at} is none of its {depth} categories"));
        }
        Tensor::from_fn(&[c.value(0).array()?.shape(), &[depth]].concat(), |at| {
            f32::from(found[at / depth] == (at % depth) as i64)
        })
    }))
}
