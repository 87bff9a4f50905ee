//! Downloads kept by digest for the life of the process, and so across warm invocations.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use crate::digest::{Blob, Digest};

const CAPACITY: usize = 24 << 20;
const MAX_NAMES: usize = 512;
/// How long a chart version is assumed to keep its digest. A repository can publish the same version again.
const NAME_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub(crate) fn shared() -> MutexGuard<'static, Cache> {
    static CACHE: Mutex<Cache> = Mutex::new(Cache::new(CAPACITY));
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Cache {
    capacity: usize,
    /// Least recently used first.
    blobs: VecDeque<Blob>,
    names: VecDeque<Name>,
}

struct Name {
    key: Digest,
    content: Digest,
    /// Wall-clock time, since the monotonic clock may stand still while a function is frozen.
    learned: SystemTime,
}

impl Cache {
    const fn new(capacity: usize) -> Self {
        Self { capacity, blobs: VecDeque::new(), names: VecDeque::new() }
    }

    pub(crate) fn get(&mut self, digest: Digest) -> Option<Blob> {
        let position = self.blobs.iter().position(|blob| blob.digest == digest)?;
        let blob = self.blobs.remove(position)?;
        self.blobs.push_back(blob.clone());
        Some(blob)
    }

    pub(crate) fn put(&mut self, blob: &Blob) {
        if blob.bytes.len() > self.capacity || self.get(blob.digest).is_some() {
            return;
        }
        self.blobs.push_back(blob.clone());
        let mut size: usize = self.blobs.iter().map(|blob| blob.bytes.len()).sum();
        while size > self.capacity
            && let Some(evicted) = self.blobs.pop_front()
        {
            size -= evicted.bytes.len();
        }
    }

    /// The content last downloaded for `key`, which is a hash of a request for an exact version. `None` once it is
    /// too old.
    pub(crate) fn named(&mut self, key: Digest, now: SystemTime) -> Option<Blob> {
        let name = self.names.iter().find(|name| name.key == key)?;
        let is_fresh = now.duration_since(name.learned).is_ok_and(|age| age < NAME_LIFETIME);
        let content = is_fresh.then_some(name.content)?;
        self.get(content)
    }

    pub(crate) fn name(&mut self, key: Digest, content: Digest, now: SystemTime) {
        self.names.retain(|name| name.key != key);
        if self.names.len() >= MAX_NAMES {
            self.names.pop_front();
        }
        self.names.push_back(Name { key, content, learned: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_content_makes_room() {
        let mut cache = Cache::new(10);
        let [a, b, c] = [1, 2, 3].map(|byte| Blob::new(vec![byte; 4]));
        cache.put(&a);
        cache.put(&b);
        cache.get(a.digest);
        cache.put(&c);
        cache.put(&Blob::new(vec![0; 11]));
        assert_eq!([a, b, c].map(|blob| cache.get(blob.digest).is_some()), [true, false, true]);
    }

    #[test]
    fn a_version_is_looked_up_again_after_its_lifetime() {
        let mut cache = Cache::new(10);
        let (key, blob, now) = (Digest::of(b"key"), Blob::new(vec![1]), SystemTime::now());
        cache.put(&blob);
        cache.name(key, blob.digest, now);
        assert!(cache.named(key, now + NAME_LIFETIME / 2).is_some());
        assert!(cache.named(key, now + NAME_LIFETIME).is_none());
    }
}
