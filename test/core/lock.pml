/* A model of dapl/loop/lock.cpp for the Spin model checker, which tries every interleaving of it.
 *
 * Each atomic block is one operation on the lock's word, or one hold of its queue mutex. Every change to the
 * word is a read-modify-write, and those are ordered alike on all processors, so the result holds under weak
 * memory ordering too. Time is left out: a spin may end, and a claim be overruled, at any moment.
 *
 * A lost wake-up leaves a thread asleep at the end, and a lost task fails the last assertion. With FAULT
 * defined as 1 or 2, one step is left out, and the checker must find that. */
#define HELD 1
#define TASKS 2
#define CLAIMED 4
#define SLEEPERS 8
#define OFFERED 64
#define IS_FREE(w) ((w) == 0 || ((w) & OFFERED) != 0)
#define CONSUMERS 2
#ifndef FAULT
#define FAULT 0
#endif

byte word, queued, holders;
bool asleep[CONSUMERS], revisit;

inline wake_one() {
  atomic {
    if
    :: asleep[0] -> asleep[0] = false
    :: asleep[1] -> asleep[1] = false
    :: else
    fi
  }
}

inline enter() { holders++; assert(holders == 1) }

/* A release runs one task here, and four in the library. */
inline unlock() {
  atomic { word = word - HELD; seen = word; if :: word == 0 -> holders-- :: else fi };
  if
  :: seen != 0 ->
     budget = true; left_over = false;
     word = word | HELD;
     do
     :: atomic { (word & TASKS) != 0 -> word = word & ~TASKS };
        atomic {
          if :: budget && queued > 0 -> queued--; budget = false :: else fi;
          left_over = queued > 0
        }
     :: atomic {
          (word & TASKS) == 0 ->
          seen = word; word = ((word & CLAIMED) != 0 -> CLAIMED | OFFERED : 0); holders--
        };
        break
     od;
     if :: left_over && FAULT != 1 -> revisit = true :: else fi;
     if :: (seen & SLEEPERS) != 0 -> wake_one() :: else fi
  :: else
  fi;
  seen = 0
}

inline announce_task(take) {
  atomic {
    was_free = IS_FREE(word);
    if
    :: !was_free -> word = word | TASKS
    :: was_free && take -> word = (word & CLAIMED) | TASKS | HELD; enter()
    :: was_free && !take -> word = (word & CLAIMED) | TASKS | OFFERED
    fi
  };
  if
  :: was_free && take -> unlock()
  :: was_free && !take -> revisit = true
  :: else
  fi
}

active [CONSUMERS] proctype consumer() {
  byte seen, flags = HELD;
  bool budget, left_over;
  do
  :: atomic { IS_FREE(word) -> word = (word & TASKS) | flags; enter() }; break
  :: atomic { !IS_FREE(word) && (word & CLAIMED) == 0 -> word = word | CLAIMED }
  :: atomic { !IS_FREE(word) -> word = (word & ~CLAIMED) | SLEEPERS; seen = word };
     atomic { asleep[_pid] = word == seen; seen = 0 };
     !asleep[_pid];
     if :: FAULT != 2 -> flags = HELD | SLEEPERS :: else fi
  od;
  unlock()
}

/* Another lock's holder, with work for a control lock. */
active proctype scheduler() {
  byte seen;
  bool budget, left_over, was_free;
  queued++;
  announce_task(false)
}

active proctype event_thread() {
  byte seen, handlers = 2;
  bool budget, left_over, was_free;
end:
  do
  :: handlers > 0 -> handlers--; queued++; announce_task(true)
  :: atomic { revisit -> revisit = false }; announce_task(true)
  od
}

active proctype judge() {
  timeout;
  assert(queued == 0)
}
