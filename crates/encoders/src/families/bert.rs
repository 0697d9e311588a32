//! BERT and its relatives, alone or as sentence-transformers publishes them.

use halflit_models::Blueprint;

use super::{BlockNames, Settings};
use crate::weights::{Reason, Weights};

const BERT: BlockNames = BlockNames {
    block: "encoder.layer",
    attention_in: ["attention.self.query", "attention.self.key", "attention.self.value"],
    attention_out: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    expand: "intermediate.dense",
    contract: "output.dense",
    feed_norm: "output.LayerNorm",
};
const DISTILBERT: BlockNames = BlockNames {
    block: "transformer.layer",
    attention_in: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_out: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    expand: "ffn.lin1",
    contract: "ffn.lin2",
    feed_norm: "output_layer_norm",
};
const WORDS: &str = "embeddings.word_embeddings.weight";
const POSITIONS: &str = "embeddings.position_embeddings.weight";
const SEGMENTS: &str = "embeddings.token_type_embeddings.weight";

pub fn convert(settings: &Settings, weights: &mut Weights) -> Result<Blueprint, Reason> {
    settings.expect("position_embedding_type", "absolute")?;
    settings.expect("is_decoder", false)?;
    let names = if settings.family() == "distilbert" { DISTILBERT } else { BERT };
    let stack = names.convert(settings, weights, pools_first_token(settings)?)?;
    weights.norm("norm", "embeddings.LayerNorm")?;

    // RoBERTa counts positions from after the padding token's id.
    let skipped = if settings.family().ends_with("roberta") {
        settings.size(&["pad_token_id"]).unwrap_or(1).saturating_add(1)
    } else {
        0
    };
    let ([vocabulary, _], [all, width]) = (weights.shape(WORDS)?, weights.shape(POSITIONS)?);
    let most = settings.sentences["max_seq_length"].as_u64().or(settings.tokenizer["model_max_length"].as_u64());
    let length = all.saturating_sub(skipped).min(most.map_or(all, |most| most as usize));
    let mut positions = weights.values(POSITIONS)?[skipped.min(all) * width..][..length * width].to_vec();
    // Every token is of the first segment.
    if weights.has(SEGMENTS) {
        let segments = weights.values(SEGMENTS)?;
        positions
            .iter_mut()
            .zip(segments.iter().take(width).cycle())
            .for_each(|(position, segment)| *position += segment);
    }
    weights.put("positions", positions);
    weights.put("words", weights.values(WORDS)?);
    Ok(Blueprint::Text { vocabulary, length, stack })
}

/// Without sentence-transformers' files, the tokens are averaged.
fn pools_first_token(settings: &Settings) -> Result<bool, Reason> {
    if let Some(other) = settings.module_kinds().find(|kind| !["Transformer", "Pooling", "Normalize"].contains(kind)) {
        return Err(format!("Halflit has no module {other}"));
    }
    let flags = settings.pooling.as_object().into_iter().flatten().filter(|(_, on)| **on == true);
    let named = &settings.pooling["pooling_mode"];
    let modes: Vec<&str> = flags
        .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"))
        .chain(named.as_array().into_iter().flatten().chain([named]).filter_map(serde_json::Value::as_str))
        .collect();
    match modes[..] {
        [] | ["mean_tokens" | "mean"] => Ok(false),
        ["cls_token" | "cls"] => Ok(true),
        _ => Err(format!("Halflit has no pooling by {}", modes.join(" and "))),
    }
}
