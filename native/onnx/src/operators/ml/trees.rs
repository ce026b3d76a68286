//! The three operators for ensembles of trees, each with its own lists of nodes.

use super::forest::{Aggregate, Forest};
use super::sketch::{Sketch, Test};
use super::*;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

const TESTS: [(&str, Test); 6] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::Unequal),
];

/// A list of floats, or a tensor of them, whose name may say so.
fn numbers(b: &Build, name: &str) -> Result<Vec<f64>> {
    match b.value(name).or(b.value(&format!("{name}_as_tensor"))) {
        Some(own) => own.tensor()?.to_vec(),
        None => Ok(b.floats(name).unwrap_or_default()),
    }
}

fn lists<const N: usize>(b: &Build, names: [&str; N], len: usize) -> Result<[Vec<usize>; N]> {
    let list = |name: &str| {
        let own =
            b.ints(name).unwrap_or_else(|| vec![0; if name.ends_with("tracks_true") { len } else { 0 }]);
        need!(own.len() == len, "its {name} has {} items, not {len}", own.len());
        Ok(own.into_iter().map(|item| item as usize).collect())
    };
    Ok(names.into_iter().map(list).collect::<Result<Vec<_>>>()?.try_into().expect("there are N"))
}

/// From lists in which a node is known by its tree and its number there.
fn numbered(
    b: &Build,
    kind: &str,
    targets: usize,
    aggregate: Aggregate,
    merges_targets: bool,
) -> Result<Forest> {
    b.ignore(&["nodes_hitrates", "nodes_hitrates_as_tensor"]);
    let (modes, values) = (b.needed("nodes_modes", Build::shared_texts)?, numbers(b, "nodes_values")?);
    need!(values.len() == modes.len(), "its nodes_values and nodes_modes differ in length");
    let names = [
        "nodes_treeids",
        "nodes_nodeids",
        "nodes_featureids",
        "nodes_truenodeids",
        "nodes_falsenodeids",
        "nodes_missing_value_tracks_true",
    ];
    let [trees, ids, features, yes, no, is_nan_yes] = lists(b, names, modes.len())?;
    let mut roots = BTreeMap::new();
    for at in (0..trees.len()).filter(|&at| at == 0 || trees[at - 1] != trees[at]) {
        roots.entry(trees[at]).or_insert(at);
    }
    // Converters mostly number a tree's nodes in the order of the lists, which spares the table.
    let (places, last_root) = (OnceCell::new(), Cell::new(0));
    let place = |tree: usize, id: usize| {
        if trees.get(last_root.get()) != Some(&tree) {
            last_root.set(roots.get(&tree).copied().unwrap_or(0));
        }
        let usual = last_root.get().wrapping_add(id);
        if trees.get(usual) == Some(&tree) && ids[usual] == id {
            return Ok(usual);
        }
        let all: &BTreeMap<_, _> =
            places.get_or_init(|| (0..modes.len()).map(|at| ([trees[at], ids[at]], at)).collect());
        all.get(&[tree, id]).copied().ok_or_else(|| bad!("its tree {tree} has no node {id}"))
    };

    let weights = numbers(b, &format!("{kind}_weights"))?;
    let names = ["treeids", "nodeids", "ids"].map(|name| format!("{kind}_{name}"));
    let [leaf_trees, leaves, leaf_targets] = lists(b, names.each_ref().map(String::as_str), weights.len())?;
    let weight = |at: usize| {
        Ok((
            place(leaf_trees[at], leaves[at])?,
            if merges_targets { 0 } else { leaf_targets[at] },
            weights[at],
        ))
    };
    // A sum gains nothing from the many classes that a leaf does not vote for.
    let counted = (0..weights.len())
        .filter(|&at| weights[at] != 0.0 || matches!(aggregate, Aggregate::Min | Aggregate::Max));
    let mut votes = counted.map(weight).collect::<Result<Vec<_>>>()?;
    // skl2onnx repeats a leaf's number for each class, and means it once, as ONNX Runtime counts it.
    if kind == "target" && targets == 1 {
        votes.dedup();
    }
    let mut forest = Sketch::new(modes.len(), votes, targets, aggregate)?;
    for (at, mode) in modes.iter().enumerate().filter(|(_, mode)| *mode != "LEAF") {
        let test = TESTS
            .iter()
            .find(|(name, _)| name == mode)
            .ok_or_else(|| bad!("the mode {mode} is not supported"))?
            .1;
        forest.set_test(
            at,
            (features[at], test, values[at]),
            [place(trees[at], yes[at])?, place(trees[at], no[at])?],
            is_nan_yes[at] != 0,
        )?;
    }
    forest.rooted_at(roots.values().copied().collect())
}

/// In float64.
fn scores(c: &Call, forest: &Forest, bases: &[f64]) -> Result<Tensor> {
    let x = examples(&c.input(0)?)?;
    c.placed(&Tensor::from_slice(
        &forest.scores(&x.to_vec()?, x.shape()[1], bases)?,
        &[x.shape()[0], forest.targets],
    )?)
}

pub(super) fn regressor(b: &Build) -> Result<Kernel> {
    use Aggregate::*;
    let aggregate =
        b.choice("aggregate_function", &[("SUM", Sum), ("AVERAGE", Average), ("MIN", Min), ("MAX", Max)])?;
    let (targets, bases, transform) =
        (positive(b.int("n_targets", 1), "n_targets")?, numbers(b, "base_values")?, Transform::read(b)?);
    need!([0, targets].contains(&bases.len()), "it has {} base values for {targets} targets", bases.len());
    let forest = numbered(b, "target", targets, aggregate, false)?;
    Ok(one(move |c| transform.apply(&cast(&scores(c, &forest, &bases)?, DType::F32)?)))
}

pub(super) fn classifier(b: &Build) -> Result<Kernel> {
    let (labels, mut bases, transform) = (Labels::read(b)?, numbers(b, "base_values")?, Transform::read(b)?);
    let voted = b.ints("class_ids").unwrap_or_default();
    // Two classes may share one score: the second one's probability, or else a margin.
    let is_shared = labels.len() == 2 && !voted.is_empty() && voted.iter().all(|&class| class == voted[0]);
    let is_probability = is_shared
        && transform != Transform::Logistic
        && numbers(b, "class_weights")?.iter().all(|&weight| weight >= 0.0);
    if is_shared {
        bases = bases.last().copied().into_iter().collect();
    }
    let targets = if is_shared { 1 } else { labels.len() };
    need!([0, targets].contains(&bases.len()), "it has {} base values for {targets} classes", bases.len());
    let forest = numbered(b, "class", targets, Aggregate::Sum, is_shared)?;
    Ok(general(move |c| {
        let scores = cast(&scores(c, &forest, &bases)?, DType::F32)?;
        if !is_shared {
            return Ok(vec![labels.best(&scores)?, transform.apply(&scores)?.into()]);
        }
        let total = f64::from(is_probability);
        let both = ops::concat(&[ops::binary_reversed(BinaryOp::Sub, &scores, total)?, scores.clone()], 1)?;
        Ok(vec![labels.second_where_above(&scores, total / 2.0)?, transform.apply(&both)?.into()])
    }))
}

pub(super) fn ensemble(b: &Build) -> Result<Kernel> {
    use Aggregate::*;
    b.ignore(&["nodes_hitrates"]);
    let code = b.int("aggregate_function", 1);
    let aggregate = *[Average, Sum, Min, Max]
        .get(code as usize)
        .ok_or_else(|| bad!("aggregate_function={code} is not supported"))?;
    let (modes, values, weights, transform) = (
        numbers(b, "nodes_modes")?,
        numbers(b, "nodes_splits")?,
        numbers(b, "leaf_weights")?,
        Transform::read(b)?,
    );
    need!(values.len() == modes.len(), "its nodes_splits and nodes_modes differ in length");
    let names = [
        "nodes_featureids",
        "nodes_truenodeids",
        "nodes_trueleafs",
        "nodes_falsenodeids",
        "nodes_falseleafs",
        "nodes_missing_value_tracks_true",
    ];
    let ([features, yes, is_yes_leaf, no, is_no_leaf, is_nan_yes], [targets]) =
        (lists(b, names, modes.len())?, lists(b, ["leaf_targetids"], weights.len())?);
    let leaves = (0..weights.len()).map(|at| (modes.len() + at, targets[at], weights[at])).collect();
    let mut forest = Sketch::new(modes.len() + weights.len(), leaves, b.positive("n_targets")?, aggregate)?;
    let place = |id: usize, is_leaf: usize| {
        need!(id < if is_leaf == 0 { modes.len() } else { weights.len() }, "it has no node or leaf {id}");
        Ok(if is_leaf == 0 { id } else { modes.len() + id })
    };
    let members = numbers(b, "membership_values")?;
    let mut sets = members.split(|value| value.is_nan());
    for (at, &mode) in modes.iter().enumerate() {
        let [yes, mut no] = [place(yes[at], is_yes_leaf[at])?, place(no[at], is_no_leaf[at])?];
        let (test, value) = match (TESTS.get(mode as usize), mode) {
            (Some(&(_, test)), _) => (test, values[at]),
            // A set is a chain of tests for its members.
            (None, 6.0) => {
                let (first, others) = sets
                    .next()
                    .and_then(<[f64]>::split_first)
                    .ok_or_else(|| bad!("it lacks a set of members"))?;
                for &member in others {
                    let link = forest.add_node();
                    forest.set_test(link, (features[at], Test::Equal, member), [yes, no], false)?;
                    no = link;
                }
                (Test::Equal, *first)
            }
            _ => return Err(bad!("the mode {mode} is not supported")),
        };
        forest.set_test(at, (features[at], test, value), [yes, no], is_nan_yes[at] != 0)?;
    }
    let roots = b
        .needed("tree_roots", Build::ints)?
        .into_iter()
        .map(|root| place(root as usize, 0))
        .collect::<Result<_>>()?;
    let forest = forest.rooted_at(roots)?;
    Ok(one(move |c| cast(&transform.apply(&scores(c, &forest, &[])?)?, c.input(0)?.dtype())))
}
