//! One decoder's plans for the registry's schemas.

use std::sync::Arc;

use super::{RegistrySchemas, SchemaId, Undecoded, WriterSchema};

/// Plans by schema id, found with no lock and no hashing once they have been compiled.
pub struct Plans<P> {
    pub registry: Option<Arc<RegistrySchemas>>,
    /// In order of id.
    compiled: Vec<(SchemaId, P)>,
    last_used: usize,
}

impl<P> Plans<P> {
    pub fn new(registry: Option<Arc<RegistrySchemas>>) -> Self {
        Self { registry, compiled: Vec::new(), last_used: 0 }
    }

    /// `compile` gives `None` for a schema of another format.
    #[inline(always)]
    pub fn get(
        &mut self,
        id: SchemaId,
        compile: impl FnOnce(&WriterSchema) -> Option<P>,
    ) -> Result<&mut P, Undecoded> {
        self.position(id, compile).map(|position| self.at(position))
    }

    /// Like [`Plans::get`], for a caller that needs the plans again if it fails.
    #[inline(always)]
    pub fn position(
        &mut self,
        id: SchemaId,
        compile: impl FnOnce(&WriterSchema) -> Option<P>,
    ) -> Result<usize, Undecoded> {
        if self.compiled.get(self.last_used).is_none_or(|(last, _)| *last != id) {
            self.last_used = self.find(id, compile)?;
        }
        Ok(self.last_used)
    }

    #[inline(always)]
    pub fn at(&mut self, position: usize) -> &mut P {
        &mut self.compiled[position].1
    }

    /// Whether this refusal, which [`Plans::get`] just gave, means that the registry has no such id.
    pub fn is_unknown(&self, id: SchemaId, refusal: &Undecoded) -> bool {
        self.registry.as_ref().is_some_and(|registry| registry.is_unknown(id, refusal))
    }

    #[inline(never)]
    fn find(
        &mut self,
        id: SchemaId,
        compile: impl FnOnce(&WriterSchema) -> Option<P>,
    ) -> Result<usize, Undecoded> {
        self.compiled.binary_search_by_key(&id, |(id, _)| *id).or_else(|position| {
            let schema = self.registry.as_ref().ok_or_else(|| id.needs_registry())?.get(id)?;
            let plan = compile(&schema).ok_or_else(|| schema.wrong_format(id))?;
            self.compiled.insert(position, (id, plan));
            Ok(position)
        })
    }
}
