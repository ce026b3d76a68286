//! The tokenizers of GGUF files.

use serde_json::json;

#[test]
fn pieces_that_would_give_endless_merges_are_refused() {
    let pieces: Vec<String> = (1..2000).map(|len: usize| "a".repeat(len.min(256))).collect();
    let settings = json!({
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.token_type": vec![1; pieces.len()],
        "tokenizer.ggml.scores": vec![0.0; pieces.len()],
        "tokenizer.ggml.tokens": pieces,
    });
    let error = corten_text::files_of_gguf(settings.as_object().unwrap()).unwrap_err();
    assert!(error.to_string().contains("too many merges"), "{error}");
}
