//! Corten's byte-pair encoding against that of the `tokenizers` crate, on vocabularies of every setting.

use corten_text::{Folder, Text, Tokenizer};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn load(description: &Value) -> corten_text::Result<Tokenizer> {
    Tokenizer::new(
        &Folder([("tokenizer.json".to_owned(), description.to_string().into_bytes())].into()),
        "{}",
        false,
    )
}

/// It has the bytes of `é`, but not those of `ß`.
fn description(
    picks: &[[Index; 2]],
    spacing: usize,
    [as_lines, has_unknown, fuses, has_bytes, takes_words]: [bool; 5],
) -> Value {
    let (mut pieces, mut merges) =
        (Vec::from(["a", "b", "\"", "ü", "<0xC3>", "<0xA9>", "?", "abba"].map(String::from)), Vec::new());
    for pick in picks {
        let [left, right] = pick.map(|own| own.get(&pieces).clone());
        merges.push(if as_lines { json!(format!("{left} {right}")) } else { json!([left, right]) });
        pieces.push(left + &right);
    }
    let vocabulary: Value =
        pieces.iter().enumerate().map(|(at, piece)| (piece, (pieces.len() - 1 - at) * spacing)).collect();
    json!({"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {
        "type": "BPE", "vocab": vocabulary, "merges": merges, "unk_token": has_unknown.then_some("?"),
        "fuse_unk": fuses, "byte_fallback": has_bytes, "ignore_merges": takes_words,
    }})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn tokens_are_those_of_the_crate(picks in prop::collection::vec(any::<[Index; 2]>(), 0..30), spacing in 1..3usize, flags: [bool; 5],
                                     text in r#"([ab]{1,9}|abba|[ "üéßz]){0,30}"#) {
        let description = description(&picks, spacing, flags);
        let (ours, theirs) = (load(&description).unwrap(), description.to_string().parse::<tokenizers::Tokenizer>().unwrap());
        let units: Vec<u16> = text.encode_utf16().collect();
        let tokens = ours.encode(Text { units: &units, omitted: 0 }, None, 4000).unwrap().unwrap();
        let saved: tokenizers::Tokenizer = ours.describe().unwrap().parse().unwrap();
        for reference in [theirs, saved] {
            let expected = reference.encode(&*text, false).unwrap();
            prop_assert_eq!(Vec::from_iter(tokens.iter().map(|own| own.id)), expected.get_ids());
            prop_assert_eq!(Vec::from_iter(tokens.iter().filter_map(|own| ours.piece(own.id))), expected.get_tokens());
        }
    }
}

#[test]
fn damaged_tables_are_refused_with_their_fault() {
    for (vocabulary, merge, fault) in [
        (json!({"a": 0, "b": 1}), json!("a b"), "a merge needs 'ab'"),
        (json!({"a": 0, "ab": 1}), json!(["a", "b"]), "a merge needs 'b'"),
        (json!({"a": 0}), json!("a a a"), "'a a a' is not two pieces"),
        (json!({"a": 0}), json!(7), "its merges: invalid type"),
        (json!({"a": -1}), json!("a a"), "its vocabulary: invalid value"),
        (json!({"a": 0, "aa": 1 << 30}), json!("a a"), "a token's id is 1073741824"),
    ] {
        let error =
            load(&json!({"model": {"type": "BPE", "vocab": vocabulary, "merges": [merge]}})).err().unwrap();
        assert!(
            error.to_string().starts_with("tokenizer.json: ") && error.to_string().contains(fault),
            "{error}"
        );
    }
}
