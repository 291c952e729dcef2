//! The checkpointed state of one vertex: the newest token for each key group.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::protocol::{KeyGroups, Token};

/// What a stored token or location takes beyond its own bytes.
pub(super) const ENTRY_BYTES: usize = 20;

/// The last key group, the checkpoint, and the token. A tuple keeps the job's record small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry(u32, u64, #[serde(with = "serde_bytes")] Vec<u8>);

/// Ranges that never overlap, by their first key group. They do not depend on the parallelism,
/// so a rescale changes nothing here, and one that follows hard on another loses nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens(BTreeMap<u32, Entry>);

impl Tokens {
    /// The tokens that overlap `groups`, in order.
    pub(super) fn covering(&self, groups: KeyGroups) -> Vec<Token> {
        let mut tokens: Vec<_> = (self.0.range(..=groups.last).rev())
            .take_while(|(_, Entry(last, ..))| *last >= groups.first)
            .map(|(&first, Entry(last, checkpoint, bytes))| Token {
                key_groups: KeyGroups { first, last: *last },
                checkpoint: *checkpoint,
                bytes: bytes.clone(),
            })
            .collect();
        tokens.reverse();
        tokens
    }

    pub(super) fn bytes(&self) -> usize {
        self.0
            .values()
            .map(|Entry(.., bytes)| ENTRY_BYTES + bytes.len())
            .sum()
    }

    /// How many bytes [`put`](Self::put) would add.
    pub(super) fn growth(&self, new: &Token) -> isize {
        let size = |token: &Token| (ENTRY_BYTES + token.bytes.len()) as isize;
        let old = self.covering(new.key_groups);
        let change = old.iter().map(|old| {
            let before = old.key_groups.first < new.key_groups.first;
            let after = old.key_groups.last > new.key_groups.last;
            (isize::from(before) + isize::from(after) - 1) * size(old)
        });
        size(new) + change.sum::<isize>()
    }

    pub(super) fn newest(&self) -> Option<u64> {
        self.0
            .values()
            .map(|Entry(_, checkpoint, _)| *checkpoint)
            .max()
    }

    /// Older tokens keep the key groups that the new one does not cover.
    pub(super) fn put(&mut self, token: Token) {
        let KeyGroups { first, last } = token.key_groups;
        for old in self.covering(token.key_groups) {
            self.0.remove(&old.key_groups.first);
            if old.key_groups.first < first {
                let before = Entry(first - 1, old.checkpoint, old.bytes.clone());
                self.0.insert(old.key_groups.first, before);
            }
            if old.key_groups.last > last {
                self.0.insert(
                    last + 1,
                    Entry(old.key_groups.last, old.checkpoint, old.bytes),
                );
            }
        }
        self.0
            .insert(first, Entry(last, token.checkpoint, token.bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(first: u32, last: u32, checkpoint: u64) -> Token {
        Token {
            key_groups: KeyGroups { first, last },
            checkpoint,
            bytes: vec![checkpoint as u8],
        }
    }

    #[test]
    fn an_old_token_stands_only_for_the_key_groups_that_no_newer_one_covers() {
        let mut tokens = Tokens::default();
        tokens.put(token(0, 127, 1));
        tokens.put(token(43, 85, 2));
        let all = [token(0, 42, 1), token(43, 85, 2), token(86, 127, 1)];
        assert_eq!(tokens.covering(KeyGroups::of(0, 1, 128)), all);
        assert_eq!(tokens.covering(KeyGroups::of(1, 2, 128)), all[1..]);
        assert_eq!(tokens.covering(KeyGroups::of(1, 3, 128)), all[1..2]);
    }
}
