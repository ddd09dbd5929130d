//! Enums whose values are words in flags, configuration and JSON, read in any letter case.

macro_rules! keyword {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident { $($variants:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(clap::ValueEnum, serde::Serialize, serde_with::DeserializeFromStr)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        $visibility enum $name { $($variants)* }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let words = <Self as strum::VariantNames>::VARIANTS;
                clap::ValueEnum::from_str(text.trim(), true)
                    .map_err(|_| format!("{text:?} is not one of: {}", words.join(", ")))
            }
        }
    };
}
pub(crate) use keyword;
