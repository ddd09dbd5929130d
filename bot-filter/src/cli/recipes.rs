//! `recipes`: the rules that ship with bot-filter.

use anyhow::Result;
use serde::Serialize;
use strum::{EnumMessage, VariantArray};

use super::{context::Context, output::table};
use crate::policy::rules::Recipe;

#[derive(Serialize)]
struct Row {
    name: Recipe,
    about: &'static str,
    text: &'static str,
}

#[derive(Serialize)]
struct Report {
    recipes: Vec<Row>,
}

pub fn run(context: &Context, chosen: Option<Recipe>) -> Result<()> {
    let names =
        Recipe::VARIANTS.iter().copied().filter(|name| chosen.is_none_or(|chosen| chosen == *name));
    let row = |name: Recipe| Row {
        name,
        about: name.get_documentation().unwrap_or_default().trim(),
        text: name.text(),
    };
    context.output.report(&Report { recipes: names.map(row).collect() }, |report| {
        if let Some(recipe) = chosen {
            return recipe.text().into();
        }
        let rows = report.recipes.iter().map(|row| [row.name.to_string(), row.about.into()]);
        format!(
            "{}\n\n`bot-filter recipes NAME` prints a recipe's rules. To try one on a log:\n  \
             bot-filter scan access.log --recipe NAME",
            table(["RECIPE", "WHAT IT DOES"], rows)
        )
    })
}
