/* A model of how a frame in a ring gets read (soft/progress_rings.cpp, soft/shm/ring_channel.cpp), for the Spin
 * model checker, which tries every interleaving of it.
 *
 * A writer posts frames and makes no further call. The reader's consumer polls, arms, and stops for good, at
 * any moment. Every frame must be taken all the same, or the last assertion fails.
 *
 * Each statement is one access to shared memory. In the library all of these are sequentially consistent, so
 * the interleavings are all that any processor can show. The exception is the receipt, which may be read late;
 * the model may do so too. Time is left out: any wait may be given up. A stream is a frame that is left to the
 * tick. With FAULT defined as 1 to 4, one access is weakened or left out, and the checker must find that. */
#define FRAMES 2
#ifndef FAULT
#define FAULT 0
#endif

/* Shared memory, and the socket. */
byte written, taken, session, wake_ups;
bool parked = true, marked, waking;

/* The reader's, under its lane. */
bool lane, is_active, continuation;
byte last_session;

inline wake_peer() {
  if
  :: !waking -> atomic { was_waking = waking; waking = true }; if :: !was_waking -> wake_ups++ :: else fi
  :: else
  fi
}

active proctype writer() {
  byte frames, seen_session;
  bool was_parked, was_waking, tick;
  do
  :: frames < FRAMES ->
     frames++;
     /* Without its fence, the store of the mark may come after the load that follows it. */
     if :: FAULT != 1 -> written = frames :: else fi;
     if
     :: parked -> atomic { was_parked = parked; parked = false }
     :: else -> was_parked = false
     fi;
     written = frames;
     if
     :: was_parked -> marked = true; if :: session == 0 -> wake_peer() :: else fi
     :: else
     fi;
     seen_session = session;
     if
     :: seen_session == 0 -> skip
     :: seen_session != 0 && taken == written -> skip
     :: seen_session != 0 -> if :: FAULT != 2 -> wake_peer() :: else fi
     :: seen_session != 0 -> tick = true
     fi
  :: else -> break
  od;
  if :: tick -> if :: taken == written :: wake_peer() fi :: else fi
}

inline find_marked_rings() {
  if
  :: marked -> marked = false; if :: !parked -> is_active = true :: else fi
  :: else
  fi
}

/* Both sides store and then load, so one of them sees the other. */
inline park() {
  if :: FAULT == 3 -> has_input = written != taken :: else fi;
  parked = true;
  if :: FAULT != 3 -> has_input = written != taken :: else fi
}

/* A batch takes one frame here, and 32 in the library. */
inline pass(in_handler) {
  if
  :: is_active ->
     moved = written != taken;
     if :: moved -> taken++ :: else fi;
     if
     :: session != 0 && !in_handler ->
        if :: !moved -> park(); is_active = has_input :: skip fi
     :: else ->
        if :: session == 0 -> park() :: else -> has_input = written != taken fi;
        if :: has_input -> continuation = true :: !has_input && session == 0 -> is_active = false :: !has_input fi
     fi
  :: else -> moved = false
  fi
}

inline end_session(in_handler) {
  session = 0;
  find_marked_rings();
  pass(in_handler)
}

inline serve() {
  find_marked_rings();
  pass(true);
  if :: moved && session != 0 -> end_session(true) :: skip fi
}

active proctype consumer() {
  byte calls = 3;
  bool moved, has_input;
  do
  :: calls > 0 ->
     atomic { !lane -> lane = true; calls-- };
     if
     :: if :: session == 0 -> last_session++; session = last_session :: skip fi;
        find_marked_rings();
        pass(false)
     :: end_session(false)
     fi;
     lane = false
  :: break
  od
}

active proctype event_thread() {
  bool moved, has_input;
end:
  do
  :: atomic { wake_ups > 0 && !lane -> lane = true; wake_ups = 0 };
     if :: FAULT != 4 -> waking = false :: else fi;
     is_active = true;
     serve();
     if :: FAULT == 4 -> waking = false :: else fi;
     lane = false
  :: atomic { continuation && !lane -> lane = true; continuation = false };
     serve();
     lane = false
  od
}

active proctype judge() {
  timeout;
  assert(taken == written)
}
