//! A text that is read only in part must give the tokens that the whole text begins or ends with.

use corten_text::{Error, Folder, Text, Token, Tokenizer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::path::Path;

fn folder(name: &str) -> Folder {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/text").join(name);
    let read = |file: &str| (file.to_owned(), std::fs::read(path.join(file)).unwrap());
    Folder(["tokenizer.json", "config.json"].map(read).into())
}

fn own_tokens(tokenizer: &Tokenizer, units: &[u16], limit: usize) -> (Vec<Token>, usize) {
    let tokens = tokenizer.encode(Text { units, omitted: 0 }, None, limit).unwrap().unwrap();
    let count = tokens.len();
    let own: Vec<_> = tokens.into_iter().filter(|token| token.text.is_some()).collect();
    let special = count - own.len();
    (own, special)
}

/// Long runs make windows end inside words, blanks and unknown words.
fn text() -> impl Strategy<Value = String> {
    let pieces = [
        "iron ", "rust", " ", "\n", "中", "😀", "\u{301}", "a\u{301}", "😀🙃", "ж", "12", ".", "<mask>",
        "[MASK] ", "\u{0}",
    ];
    let run = (prop::sample::select(pieces.to_vec()), prop_oneof![4 => 1..4usize, 1 => 300..1500usize]);
    prop::collection::vec(run, 1..16)
        .prop_map(|runs| runs.iter().map(|(piece, count)| piece.repeat(*count)).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn kept_tokens_are_those_of_the_whole_text(
        name in prop::sample::select(vec!["pieces", "bytes", "unigrams", "llama"]),
        keeps_ends: bool,
        text in text(),
        limit in 5..14usize,
    ) {
        let side = json!({"truncation_side": if keeps_ends { "left" } else { "right" }});
        let tokenizer = Tokenizer::new(&folder(name), &side.to_string(), false).unwrap();
        let units: Vec<u16> = text.encode_utf16().collect();
        let (kept, special) = own_tokens(&tokenizer, &units, limit);
        let (whole, _) = own_tokens(&tokenizer, &units, usize::MAX);
        let count = whole.len().min(limit - special);
        let expected = if keeps_ends { &whole[whole.len() - count..] } else { &whole[..count] };
        let ids = |tokens: &[Token]| tokens.iter().map(|token| token.id).collect::<Vec<_>>();
        prop_assert_eq!(ids(&kept), ids(expected));
    }
}

#[test]
fn a_part_of_a_text_serves_only_if_it_holds_the_tokens() {
    let tokenizer = Tokenizer::new(&folder("pieces"), "{}", false).unwrap();
    let encode = |text: String| {
        let units: Vec<u16> = text.encode_utf16().collect();
        let part = tokenizer.likely_part(units.len(), 8);
        let text = Text { omitted: units.len() - part.len(), units: &units[part] };
        tokenizer.encode(text, None, 8).unwrap().map(|tokens| tokens.len())
    };
    assert_eq!(encode("iron ".repeat(100_000)), Some(8));
    assert_eq!(encode(" ".repeat(100_000) + "iron"), None);
}

#[test]
fn descriptions_that_would_abort_the_process_are_refused() {
    let doubling = json!({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"});
    let text = json!({"Sequence": {"id": "A", "type_id": 0}});
    let template = |single: Value| json!({"type": "TemplateProcessing", "single": single, "pair": [], "special_tokens": {}});
    let faults = [
        ("normalizer", json!({"type": "Sequence", "normalizers": vec![doubling.clone(); 60]}), "growth"),
        ("decoder", json!({"type": "Sequence", "decoders": vec![doubling; 60]}), "growth"),
        (
            "normalizer",
            json!({"type": "Precompiled", "precompiled_charsmap": "/////w=="}),
            "precompiled_charsmap",
        ),
        ("model", json!({"type": "Unigram", "vocab": [["a".repeat(1 << 20), 0.0]]}), "length of a piece"),
        ("model", json!({"type": "WordLevel", "vocab": {"a": u32::MAX}, "unk_token": "a"}), "id"),
        ("model", json!({"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "b"}), "not a tokenizer"),
        (
            "post_processor",
            template(json!([{"SpecialToken": {"id": "lost", "type_id": 0}}])),
            "special_tokens",
        ),
        ("post_processor", template(json!([text, text])), "repeats"),
    ];
    for (part, value, phrase) in faults {
        let mut files = folder("llama");
        let mut description: Value = serde_json::from_slice(&files.0["tokenizer.json"]).unwrap();
        description[part] = value;
        files.0.insert("tokenizer.json".into(), description.to_string().into());
        let Err(error @ Error::Damaged { .. }) = Tokenizer::new(&files, "{}", false) else {
            panic!("{phrase}")
        };
        assert!(error.to_string().contains(phrase), "{error}");
    }
}
