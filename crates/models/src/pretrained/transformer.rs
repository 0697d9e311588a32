//! The transformer of BERT (Devlin et al., 2019) and of ViT (Dosovitskiy et al., 2021), which DINOv2 shares.

use serde::{Deserialize, Serialize};

use crate::Role;
use crate::engine::{Engine, Then};
use crate::layers::{Linear, Patches, TokenNorm, Words};
use crate::network::Layout;

/// The sizes of a transformer's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// Blocks.
    pub depth: usize,
    /// Of a token.
    pub width: usize,
    /// Inside the feed-forward part.
    pub hidden: usize,
    /// Of the attention.
    pub heads: usize,
    /// Of the norms.
    pub epsilon: f32,
    /// Whether the embedding is the first token, rather than the mean of all.
    pub first_token: bool,
}

pub struct Transformer {
    input: Input,
    blocks: Vec<Block>,
    /// BERT has it before the blocks, and ViT after.
    norm: TokenNorm,
    stack: Stack,
}

enum Input {
    Words(Words),
    Patches([usize; 2], Patches),
}

struct Block {
    attention_in: Linear,
    attention_out: Linear,
    attention_norm: TokenNorm,
    expand: Linear,
    contract: Linear,
    feed_norm: TokenNorm,
}

impl Transformer {
    pub fn for_text(layout: &mut Layout, vocabulary: usize, length: usize, stack: Stack) -> Self {
        let [vectors, positions] = [("words", vocabulary), ("positions", length)]
            .map(|(name, rows)| layout.table(name.into(), &[rows, stack.width]));
        Self::new(layout, Input::Words(Words { vectors, positions, width: stack.width }), stack)
    }

    pub fn for_images(layout: &mut Layout, side: usize, patch: usize, stack: Stack) -> Self {
        let projection = Linear::new(layout, "patches", [patch * patch * 3, stack.width], Role::Hidden);
        let positions = layout.table("positions".into(), &[(side / patch).pow(2) + 1, stack.width]);
        let colours = layout.scale_and_shift("colours", 3);
        Self::new(layout, Input::Patches(colours, Patches { side, patch, projection, positions }), stack)
    }

    fn new(layout: &mut Layout, input: Input, stack: Stack) -> Self {
        let Stack { width, hidden, epsilon, .. } = stack;
        let block = |index| {
            let name = layout.start_block(index);
            let shapes = [
                ("attention_in", [width, 3 * width]),
                ("attention_out", [width; 2]),
                ("expand", [width, hidden]),
                ("contract", [hidden, width]),
            ];
            let [attention_in, attention_out, expand, contract] =
                shapes.map(|(part, shape)| Linear::new(layout, &format!("{name}.{part}"), shape, Role::Hidden));
            let [attention_norm, feed_norm] = ["attention_norm", "feed_norm"]
                .map(|part| TokenNorm::new(layout, &format!("{name}.{part}"), width, epsilon));
            Block { attention_in, attention_out, attention_norm, expand, contract, feed_norm }
        };
        let blocks = (0..stack.depth).map(block).collect();
        Self { input, blocks, norm: TokenNorm::new(layout, "norm", width, epsilon), stack }
    }

    pub fn width(&self) -> usize {
        self.stack.width
    }

    pub fn forward<E: Engine>(&self, engine: &mut E, rows: E::Rows) -> E::Rows {
        let mut tokens = match &self.input {
            Input::Words(words) => engine.words(words, rows),
            Input::Patches(colours, patches) => {
                let rows = engine.scale_colours(*colours, rows);
                engine.patches(patches, rows)
            }
        };
        tokens = self.after(engine, &self.norm, tokens);
        for (block, number) in self.blocks.iter().zip(1..) {
            let normal = self.before(engine, &block.attention_norm, tokens.clone());
            let parts = engine.project(&block.attention_in, normal, Then::Nothing);
            let mut mixed = engine.attention(parts, self.stack.width, self.stack.heads);
            // From the last attention on, no token affects another.
            if self.stack.first_token && number == self.blocks.len() {
                (mixed, tokens) = (engine.first(mixed), engine.first(tokens));
            }
            tokens = engine.project(&block.attention_out, mixed, Then::Add(tokens));
            tokens = self.after(engine, &block.attention_norm, tokens);

            let normal = self.before(engine, &block.feed_norm, tokens.clone());
            let hidden = engine.project(&block.expand, normal, Then::Gelu);
            tokens = engine.project(&block.contract, hidden, Then::Add(tokens));
            tokens = self.after(engine, &block.feed_norm, tokens);
        }
        tokens = self.before(engine, &self.norm, tokens);
        engine.mean(tokens)
    }

    /// ViT normalises what goes into each part.
    fn before<E: Engine>(&self, engine: &mut E, norm: &TokenNorm, tokens: E::Tokens) -> E::Tokens {
        if matches!(self.input, Input::Patches(..)) { engine.layer_norm(norm, tokens) } else { tokens }
    }

    /// BERT normalises what comes out.
    fn after<E: Engine>(&self, engine: &mut E, norm: &TokenNorm, tokens: E::Tokens) -> E::Tokens {
        if matches!(self.input, Input::Words(_)) { engine.layer_norm(norm, tokens) } else { tokens }
    }
}
