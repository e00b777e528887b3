//! The reference of settings, made from their doc comments.

use schemars::Schema;
use serde_json::Value;

/// A Markdown table of every key in a schema, nested tables included.
pub fn reference(schema: &Schema) -> String {
    let mut table = String::from("| key | type | default | meaning |\n|---|---|---|---|\n");
    add_rows(schema.as_value(), schema.as_value(), "", &mut table);
    table
}

/// Looks through references and optional values.
fn resolve<'a>(root: &'a Value, node: &'a Value) -> &'a Value {
    let target = node["$ref"]
        .as_str()
        .and_then(|to| root.pointer(to.trim_start_matches('#')));
    let optional = node["anyOf"]
        .as_array()
        .filter(|any| any.iter().any(|one| one["type"] == "null"));
    match target.or(optional.and_then(|any| any.first())) {
        Some(inner) => resolve(root, inner),
        None => node,
    }
}

fn type_name(root: &Value, node: &Value) -> String {
    let choices = node["enum"]
        .as_array()
        .or(node["oneOf"].as_array())
        .or(node["anyOf"].as_array());
    if let Some(choices) = choices.filter(|_| !node["oneOf"][0]["properties"].is_object()) {
        let name = |choice: &Value| match choice.as_str().or(choice["const"].as_str()) {
            Some(word) => format!("`{word}`"),
            None => type_name(root, resolve(root, choice)),
        };
        return choices.iter().map(name).collect::<Vec<_>>().join(", ");
    }
    match node["type"].as_str().or(node["type"][0].as_str()) {
        Some("array") => format!("list of {}", type_name(root, resolve(root, &node["items"]))),
        Some("object") | None => "table".into(),
        Some("string") => "text".into(),
        Some(other) => other.into(),
    }
}

fn add_rows(root: &Value, table: &Value, prefix: &str, rows: &mut String) {
    for choice in table["oneOf"].as_array().into_iter().flatten() {
        add_rows(
            root,
            &serde_json::json!({"properties": choice["properties"]}),
            prefix,
            rows,
        );
    }
    for (key, property) in table["properties"].as_object().into_iter().flatten() {
        let node = resolve(root, property);
        let required = table["required"]
            .as_array()
            .is_some_and(|keys| keys.iter().any(|k| k == key));
        let default = match &property["default"] {
            _ if required => "required".into(),
            Value::Null | Value::Object(_) => String::new(),
            value => format!("`{value}`"),
        };
        let meaning = property["description"]
            .as_str()
            .or(node["description"].as_str());
        let nested = [
            (node, "."),
            (resolve(root, &node["items"]), "[]."),
            (resolve(root, &node["additionalProperties"]), ".NAME."),
        ];
        let nested = nested.into_iter().find(|(inner, _)| {
            inner["properties"].is_object() || inner["oneOf"][0]["properties"].is_object()
        });
        if meaning.is_some() || nested.is_none() {
            let meaning = meaning
                .unwrap_or_default()
                .replace('\n', " ")
                .replace('|', "\\|");
            let kind = type_name(root, node);
            *rows += &format!("| `{prefix}{key}` | {kind} | {default} | {meaning} |\n");
        }
        if let Some((inner, joint)) = nested {
            add_rows(root, inner, &format!("{prefix}{key}{joint}"), rows);
        }
    }
}
