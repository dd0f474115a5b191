//! Reads manifests from files into a [`World`].

use std::path::PathBuf;

use anyhow::Context;
use serde_json::Value;

use crate::cluster::{Key, Kind, World};

pub fn read_world(paths: &[PathBuf]) -> anyhow::Result<World> {
    let mut world = World::default();
    for path in paths {
        let mut read = || {
            let documents: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(path)?)?;
            documents.into_iter().try_for_each(|document| add(&mut world, document))
        };
        read().with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(world)
}

fn add(world: &mut World, mut manifest: Value) -> anyhow::Result<()> {
    if let Some(Value::Array(items)) = manifest.get_mut("items").map(Value::take) {
        return items.into_iter().try_for_each(|item| add(world, item));
    }
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let Some(kind) = Kind::of(text("/apiVersion"), text("/kind")) else { return Ok(()) };
    let namespace = Some(text("/metadata/namespace")).filter(|name| !name.is_empty()).unwrap_or("default");
    let key = Key::new(namespace, text("/metadata/name"));
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        metadata.insert("namespace".to_owned(), key.namespace.as_str().into());
    }
    let object = kind.decode(&manifest.to_string()).with_context(|| format!("{kind} {}", key.name))?;
    world.set(kind, &key, object);
    Ok(())
}
