use crate::check;
use crate::slot::Slot;
use loom::sync::{Arc, Mutex};
use loom::thread;

fn filled(value: u32) -> (Arc<Slot<u32>>, u32) {
    let slot = Arc::new(Slot::empty(1));
    // SAFETY: the slot is new.
    let generation = unsafe { slot.fill(value) };
    (slot, generation)
}

#[test]
fn an_update_lands_before_a_close_or_is_refused() {
    check(8, || {
        let (slot, generation) = filled(0);
        let own = slot.clone();
        let updater = thread::spawn(move || {
            (0..2).filter_map(|_| own.lock(generation).map(|mut guard| *guard.value() += 1)).count()
        });
        let last = slot.lock(generation).unwrap().take();
        assert_eq!(updater.join().unwrap(), last as usize);
        assert!(!slot.is_open());
    });
}

#[test]
fn one_of_two_closes_wins_and_a_stale_handle_never_sees_the_next_value() {
    check(8, || {
        let (slot, generation) = filled(1);
        let close_and_reuse = move |slot: &Slot<u32>| {
            let value = slot.lock(generation)?.take();
            // SAFETY: the thread that empties a slot gets it in its own free list.
            assert_ne!(unsafe { slot.fill(2) }, generation);
            Some(value)
        };
        let own = slot.clone();
        let other = thread::spawn(move || close_and_reuse(&own));
        let mine = close_and_reuse(&slot);
        assert_eq!(mine.xor(other.join().unwrap()), Some(1));
        assert_eq!(slot.generation(), generation + 1);
    });
}

#[test]
fn a_slot_passes_through_the_stock_while_its_next_handle_is_guessed() {
    check(4, || {
        let ((slot, generation), in_stock) = (filled(1), Arc::new(Mutex::new(false)));
        let (own, stock) = (slot.clone(), in_stock.clone());
        let opener = thread::spawn(move || {
            if *stock.lock().unwrap() {
                // SAFETY: the slot was taken from the stock.
                unsafe { own.fill(2) };
            }
        });
        let own = slot.clone();
        let guesser = thread::spawn(move || own.lock(generation + 1).map(|mut guard| *guard.value()));
        assert_eq!(slot.lock(generation).unwrap().take(), 1);
        *in_stock.lock().unwrap() = true;
        opener.join().unwrap();
        assert!(matches!(guesser.join().unwrap(), None | Some(2)));
    });
}

#[test]
fn the_last_generation_closes_like_any_other() {
    check(8, || {
        let (slot, _) = filled(1);
        slot.skip_to(u32::MAX);
        let own = slot.clone();
        let reader = thread::spawn(move || own.lock(u32::MAX).map(|mut guard| *guard.value()));
        assert_eq!(slot.lock(u32::MAX).unwrap().take(), 1);
        assert!(matches!(reader.join().unwrap(), None | Some(1)));
        assert!(slot.lock(0).is_none());
    });
}
