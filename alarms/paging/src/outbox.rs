//! What each receiver has yet to accept.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet, VecDeque},
};

use weir_model::units::Timestamp;

use crate::{Event, Message};

/// An alarm that flaps while its receiver is down for days must not fill the disk.
const MAX_ON_A_SUBJECT: usize = 50;

#[derive(Default)]
pub struct Outbox {
    /// By receiver and then by subject, oldest first. No queue is empty.
    queues: BTreeMap<String, BTreeMap<String, VecDeque<Message>>>,
    /// Messages that their receiver would refuse again, until the configuration is mended.
    set_aside: HashSet<i64>,
    last_id: i64,
}

impl Outbox {
    pub fn push(&mut self, receiver: &str, event: Event, now: Timestamp) {
        let id = now.as_microsecond().max(self.last_id + 1);
        let kept = if matches!(event, Event::Heartbeat { .. }) { 1 } else { MAX_ON_A_SUBJECT };
        let mut set_aside = std::mem::take(&mut self.set_aside);
        let queue = self.insert(receiver, Message { id, time: now, event });
        queue.drain(..queue.len().saturating_sub(kept));
        // What was refused must not hold up newer news for ever.
        queue.retain(|message| !set_aside.remove(&message.id));
        self.set_aside = set_aside;
    }

    /// Takes up a message from before a restart.
    pub fn inherit(&mut self, receiver: &str, message: Message) {
        self.insert(receiver, message);
    }

    /// The first message on each subject, the most urgent first. Only these may be sent.
    pub fn ready(&self, receiver: &str) -> Vec<&Message> {
        let queues = self.queues.get(receiver).into_iter().flat_map(BTreeMap::values);
        let first = queues.filter_map(VecDeque::front);
        let mut ready: Vec<_> = first.filter(|first| !self.set_aside.contains(&first.id)).collect();
        ready.sort_by_key(|message| (Reverse(message.event.urgency()), message.id));
        ready
    }

    pub fn remove(&mut self, receiver: &str, delivered: &Message) {
        let Some(queues) = self.queues.get_mut(receiver) else { return };
        let subject = delivered.event.subject();
        if let Some(queue) = queues.get_mut(&subject) {
            queue.retain(|message| message.id != delivered.id);
            if queue.is_empty() {
                queues.remove(&subject);
            }
        }
    }

    /// All queued messages, each with its receiver.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Message)> {
        self.queues.iter().flat_map(|(receiver, queues)| {
            queues.values().flatten().map(move |message| (receiver.as_str(), message))
        })
    }

    pub(crate) fn set_aside(&mut self, receiver: &str, refused: &Message) {
        let queue = self.queue(receiver, &refused.event.subject());
        if queue.and_then(VecDeque::back).is_some_and(|last| last.id == refused.id) {
            self.set_aside.insert(refused.id);
        } else {
            self.remove(receiver, refused);
        }
    }

    pub(crate) fn queue(&self, receiver: &str, subject: &str) -> Option<&VecDeque<Message>> {
        self.queues.get(receiver)?.get(subject)
    }

    /// What was set aside for those that stay gets another try.
    pub(crate) fn keep_receivers(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.queues.retain(|receiver, _| is_kept(receiver));
        self.set_aside.clear();
    }

    fn insert(&mut self, receiver: &str, message: Message) -> &mut VecDeque<Message> {
        self.last_id = self.last_id.max(message.id);
        let queues = self.queues.entry(receiver.to_owned()).or_default();
        let queue = queues.entry(message.event.subject()).or_default();
        queue.insert(queue.partition_point(|earlier| earlier.id < message.id), message);
        queue
    }
}
