/* A model of how a frame in a ring gets read (soft/poll/ring_*.cpp, soft/shm/ring_channel.*), for the Spin model
 * checker, which tries every interleaving of it.
 *
 * A writer posts frames and makes no further call. The reader's consumer polls, arms, and stops for good, at
 * any moment. Every frame must be taken all the same, or the last assertion fails.
 *
 * Each statement is one access to shared memory. The store of a frame has no fence, so it may become visible
 * as late as the writer's next exchange. Time is left out: any wait may be given up, and a stream is a frame that
 * is left to the watchdog. With FAULT defined as 1 to 4, one step is weakened or left out, and the checker must
 * find that. */
#define FRAMES 3
#ifndef FAULT
#define FAULT 0
#endif

/* Shared memory, and the socket. */
byte written, taken, wake_ups;
bool polling, idle = true, ready_bit, waking;

/* The reader's, under its lane: the ring is in the array or on the ready list, and work has been deferred. */
bool lane, in_array, listed, deferred;

inline wake_peer() {
  if
  :: FAULT == 1 && waking -> written = frames /* a plain load, which passes the store of the frame */
  :: else ->
     written = frames;
     atomic { was_waking = waking; waking = true };
     if :: !was_waking -> wake_ups++ :: else fi
  fi
}

active proctype writer() {
  byte frames;
  bool was_waking, watchdog;
  do
  :: frames < FRAMES ->
     frames++;
     if :: written = frames :: skip fi;
     if :: idle -> written = frames; idle = false; ready_bit = true :: else fi;
     if
     :: !polling -> wake_peer()
     :: else ->
        written = frames;
        if
        :: taken == frames
        :: if :: FAULT != 2 -> wake_peer() :: else fi
        :: watchdog = true
        fi
     fi
  :: break
  od;
  if :: watchdog -> if :: taken == frames :: wake_peer() fi :: else fi
}

/* A batch takes one frame here, and 32 in the library. The ring may lose its place in the array at any time. */
inline pass() {
  if :: ready_bit -> ready_bit = false; if :: !idle && !in_array -> listed = true :: else fi :: else fi;
  if :: listed -> listed = false; in_array = true :: skip fi;
  if :: in_array && written != taken -> taken++ :: skip fi;
  if
  :: in_array -> in_array = false; idle = true; if :: FAULT != 3 -> listed = written != taken :: else fi
  :: skip
  fi
}

inline serve() {
  pass();
  if :: listed || (in_array && written != taken) -> deferred = true :: else fi
}

active proctype consumer() {
  byte calls = 3;
  do
  :: calls > 0 ->
     atomic { !lane -> lane = true; calls-- };
     if
     :: polling = true; pass()
     :: polling = false; serve()
     :: waking = true; waking = false; listed = !in_array; serve() /* while it wakes the writer */
     fi;
     lane = false
  :: break
  od
}

active proctype event_thread() {
end:
  do
  :: atomic { wake_ups > 0 && !lane -> lane = true; wake_ups = 0 };
     if :: FAULT != 4 -> waking = false :: else fi;
     listed = !in_array;
     serve();
     if :: FAULT == 4 -> waking = false :: else fi;
     lane = false
  :: atomic { deferred && !lane -> lane = true; deferred = false };
     serve();
     lane = false
  od
}

active proctype judge() {
  timeout;
  assert(taken == written)
}
