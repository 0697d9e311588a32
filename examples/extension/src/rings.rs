//! Points on circles about one centre.

use halflit::extend::data::random::{Purpose, stream};
use halflit::extend::data::{Dataset, Form, Items, Part, Provider, ReadOptions, Result, Table};
use halflit::extend::keys;
use halflit::extend::methods::range::Count;
use halflit::extend::rand::RngExt;

keys! {
    /// A circle for each class.
    Keys {
        /// The circles.
        classes: Count<2, 100> = Count(2),
    }
}

impl Provider for Keys {
    fn form(&self, _: &ReadOptions) -> Result<Form> {
        Ok(Form::Table)
    }

    fn read(&self, part: Part, _: &ReadOptions) -> Result<Dataset> {
        let mut rng = stream(0, Purpose::Generate, 0, part as u64);
        let (mut values, mut labels) = (Vec::new(), Vec::new());
        for ring in (1..=self.classes.0).cycle().take(100 * self.classes.0) {
            let (sin, cos) = rng.random_range(0.0..std::f64::consts::TAU).sin_cos();
            values.extend([ring as f64 * cos, ring as f64 * sin]);
            labels.push(Some(format!("ring {ring}")));
        }
        Ok(Dataset::numbered(Items::Table(Table::of_numbers(2, values)), labels))
    }
}
