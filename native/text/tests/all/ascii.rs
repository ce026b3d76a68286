//! ASCII text has a quick way through BERT's tokenizer. A blank from outside ASCII sends it the general way.

use corten_text::{Folder, Text, Tokenizer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use std::path::Path;

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_ways_give_the_same_tokens(
        text in r"([ -~]{9}|[ \t\n\r]|Iron| iron|rust|e|x{60}){0,12}(\[MASK]|\[mask]|a\tb|[\x00-\x7f])?(rust| ){0,3}",
        added in prop::sample::select(vec!["[MASK]", "Iron", "é", "a b"]),
        [lowercases, is_normalized] in any::<[bool; 2]>(),
    ) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/text/pieces");
        let files = ["tokenizer.json", "config.json"].map(|file| (file.to_owned(), std::fs::read(path.join(file)).unwrap()));
        let settings = json!({
            "do_lower_case": lowercases,
            "added_tokens_decoder": {"9000": {"content": added, "normalized": is_normalized}},
        });
        let tokenizer = Tokenizer::new(&Folder(files.into()), &settings.to_string(), false).unwrap();
        let [quick, general] = [text.clone(), text + "\u{3000}"].map(|own| {
            let units: Vec<u16> = own.encode_utf16().collect();
            tokenizer.encode(Text { units: &units, omitted: 0 }, None, 4000).unwrap()
        });
        prop_assert_eq!(quick, general);
    }
}
