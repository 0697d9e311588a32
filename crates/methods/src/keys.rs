/// Declares a table of config keys, each with its default beside it. The doc comments become the config reference.
///
/// The calling crate needs `serde` and `schemars`.
#[macro_export]
macro_rules! keys {
    ($(#[$doc:meta])* $name:ident { $($keys:tt)* }) => {
        $crate::keys! { @open $(#[$doc])* #[serde(deny_unknown_fields)] $name { $($keys)* } }
    };
    (@open $(#[$doc:meta])* $name:ident { $($(#[$key_doc:meta])* $key:ident: $type:ty = $default:expr,)* }) => {
        #[derive(Clone, Debug, ::serde::Serialize, ::serde::Deserialize, ::schemars::JsonSchema)]
        $(#[$doc])*
        #[serde(default)]
        pub struct $name {
            $($(#[$key_doc])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}
