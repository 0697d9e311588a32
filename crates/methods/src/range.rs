//! Numbers that are checked once, when a config is read.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

macro_rules! bounded {
    ($name:ident, $expected:literal, $holds:expr, $($limit:literal: $value:literal),*) => {
        #[doc = concat!("Holds ", $expected, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(try_from = "f64")]
        pub struct $name(pub f64);

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "number", $($limit: $value),* })
            }
        }

        impl TryFrom<f64> for $name {
            type Error = &'static str;

            fn try_from(value: f64) -> Result<Self, Self::Error> {
                let holds: fn(f64) -> bool = $holds;
                if value.is_finite() && holds(value) { Ok(Self(value)) } else { Err(concat!("expected ", $expected)) }
            }
        }
    };
}

bounded!(Share, "a number from 0 to 1", |value| (0.0..=1.0).contains(&value), "minimum": 0, "maximum": 1);
bounded!(BelowOne, "a number from 0 up to, but not including, 1", |value| (0.0..1.0).contains(&value), "minimum": 0, "exclusiveMaximum": 1);
bounded!(Between, "a number above 0 and below 1", |value| value > 0.0 && value < 1.0, "exclusiveMinimum": 0, "exclusiveMaximum": 1);
bounded!(Positive, "a number above 0", |value| value > 0.0, "exclusiveMinimum": 0);
bounded!(NonNegative, "a number that is not negative", |value| value >= 0.0, "minimum": 0);

/// Holds a whole number from `LEAST` to `MOST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Count<const LEAST: usize, const MOST: usize = 1_000_000_000>(pub usize);

impl<const LEAST: usize, const MOST: usize> TryFrom<f64> for Count<LEAST, MOST> {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        match value.fract() == 0.0 && (LEAST as f64..=MOST as f64).contains(&value) {
            true => Ok(Self(value as usize)),
            false => Err(format!("expected a whole number from {LEAST} to {MOST}")),
        }
    }
}

impl<const LEAST: usize, const MOST: usize> JsonSchema for Count<LEAST, MOST> {
    fn schema_name() -> Cow<'static, str> {
        format!("Count{LEAST}To{MOST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": LEAST, "maximum": MOST })
    }
}
