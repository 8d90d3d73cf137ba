//! What a struct's declaration turns into, and which declarations are refused.

use std::collections::BTreeMap;

use kaas::terraform::{
    Dynamic, Provider, Schema, Secret,
    shape::{OnChange, Presence},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sample::{Content, Sample};

#[test]
fn descriptions_gain_choices_defaults_and_replacement() {
    let catalog = Sample::catalog();
    assert_eq!(catalog.defects(), [""; 0]);
    let note = &catalog.resources["kaas_note"].schema().attributes;
    assert_eq!(
        note["name"].description,
        "Name of the file. Changing it forces replacement."
    );
    assert_eq!(note["tags"].description, "A list of strings.");
    assert_eq!(
        note["set"].shape.nested().unwrap()["type"].description,
        "How to read it. One of `literal`, `auto`. Defaults to `auto`."
    );
}

#[test]
fn all_of_a_write_only_attribute_is_write_only_and_none_of_it_computed() {
    let schema = Schema::new("").arguments::<Content>();
    let inner = &schema.attributes["set_wo"].shape.nested().unwrap()["type"];
    assert_eq!(inner.on_change, OnChange::WriteOnly);
    assert_eq!(inner.presence, Presence::Optional);
}

#[test]
fn a_collection_of_secrets_is_sensitive() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Keys {
        /// Keys.
        keys: Option<BTreeMap<String, Vec<Secret>>>,
    }
    assert!(Schema::new("").arguments::<Keys>().attributes["keys"].sensitive);
}

#[test]
fn what_terraform_cannot_express_is_a_defect() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    enum Either {
        Left(String),
        Right,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Inner {
        /// Only the top level can be dynamic.
        any: Dynamic,
        /// Only the top level can replace.
        #[schemars(extend("x-replace" = true))]
        name: String,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Faulty {
        bare: String,
        /// An enum with data.
        either: Either,
        /// Faults within.
        inner: Inner,
        /// JSON that is not marked as dynamic.
        json: serde_json::Value,
        /// A misspelt mark would leave a secret exposed.
        #[schemars(extend("x-sensitve" = true))]
        password: String,
        /// Only computed values can be stable.
        #[schemars(extend("x-stable" = true))]
        stable: String,
        /// Another part has this name.
        tags: bool,
    }
    let schema = Schema::new("").arguments::<Content>().arguments::<Faulty>();
    let expected = [
        "`bare` has no description",
        "`either` has a shape that Terraform cannot express",
        "`inner.any` is dynamic below the top level",
        "`inner.name` cannot be marked x-replace",
        "`json` has a shape that Terraform cannot express",
        "`password` has the unknown mark x-sensitve",
        "`stable` cannot be marked x-stable",
        "`tags` is declared twice",
    ];
    assert_eq!(schema.defects, expected);
}
