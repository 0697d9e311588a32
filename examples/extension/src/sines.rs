//! One hidden layer of sines.

use halflit::extend::burn::tensor::Tensor;
use halflit::extend::keys;
use halflit::extend::methods::range::Count;
use halflit::extend::models::{Backbone, InputShape, Layout, Pass, Role, Start, Structure};

keys! {
    /// Fourier features that learn.
    Keys {
        /// The waves.
        width: Count<1, 4096> = Count(32),
    }
}

/// Holds the places of its parameters. Their values come with each pass.
struct Sines {
    width: usize,
    frequencies: usize,
    phases: usize,
}

impl Structure for Keys {
    fn backbone(&self, layout: &mut Layout, input: InputShape) -> Result<Box<dyn Backbone>, String> {
        let (inputs, width) = (input.width(), self.width.0);
        let spread = |variance| Start::Normal { variance };
        let frequencies = layout.add("frequencies".into(), &[inputs, width], Role::Hidden, spread(2.0 / inputs as f32));
        let phases = layout.add("phases".into(), &[width], Role::Vector, spread(4.0));
        Ok(Box::new(Sines { width, frequencies, phases }))
    }
}

impl Backbone for Sines {
    fn width(&self) -> usize {
        self.width
    }

    fn forward(&self, pass: &mut Pass, rows: Tensor<2>) -> Tensor<2> {
        let frequencies = pass.weight(self.frequencies).reshape([rows.dims()[1], self.width]);
        (rows.matmul(frequencies) + pass.weight(self.phases).unsqueeze()).sin()
    }
}
