/* A model of a biased lock (dapl/loop/lock.h) for the Spin model checker. lock.pml has the ordinary lock, which
 * here is one bit and one flag.
 *
 * The owner's stores to `inside` pass through a store buffer, so its next load can overtake them, as on a real
 * processor. An atomic instruction of its own empties that buffer, and so does another thread's fence on all
 * threads. The other thread sets a flag and then waits, as it does for a task or before it sleeps.
 *
 * With FAULT 1 the fence is left out, with 2 the owner's look on its way out, and with 3 its look at the flag
 * after it has biased the lock. The checker must find each. */
#ifndef FAULT
#define FAULT 0
#endif

bool held, wanted, bias, has_owner, inside, mutex;
byte holders;
chan stores = [4] of { bit };

inline drain() { do :: nempty(stores) -> stores?inside :: empty(stores) -> break od }
inline use() { holders++; assert(holders == 1); holders-- }

inline revoke(by_owner) {
  taken = false;
  if
  :: has_owner ->
     atomic { !mutex -> mutex = true; if :: by_owner -> drain() :: else fi };
     if
     :: has_owner ->
        if
        :: bias -> bias = false; if :: !by_owner && FAULT != 1 -> atomic { drain() } :: else fi
        :: else
        fi;
        if :: !inside -> has_owner = false; taken = true :: else fi
     :: else
     fi;
     mutex = false
  :: else
  fi
}

inline give_up() { revoke(true); if :: taken -> held = false :: else fi }

active proctype store_buffer() {
end:
  do :: stores?inside od
}

active proctype owner() {
  bool taken;
  byte calls = 3;
  do
  :: break
  :: calls > 0 ->
     calls--;
     if
     :: bias ->
        stores!true;
        if :: bias -> use() :: else fi;
        stores!false;
        if :: !bias && FAULT != 2 -> give_up() :: else fi
     :: atomic { !bias && !held && !wanted -> held = true; drain() };
        use();
        atomic { !mutex -> has_owner = true; bias = true };
        if :: wanted && FAULT != 3 -> give_up() :: else fi
     :: !bias && (held || wanted) -> skip
     fi
  od
}

active proctype other() {
  bool taken;
  wanted = true;
  revoke(false);
  if :: !taken -> atomic { !held -> held = true } :: else fi;
  use();
  atomic { wanted = false; held = false }
}
