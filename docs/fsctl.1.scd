fsctl(1)
; SPDX-License-Identifier: MIT

# NAME

fsctl - safe forks and explained Cross Memory Attach faults for RDMA jobs

# SYNOPSIS

*fsctl run* [*--policy* _NAME_] [*--stacks*] [*--report-json* _FILE_] [*--summary*] [*--summary-json* _FILE_] [*--ignore-dontfork*] [*--exec*] [*--*] _COMMAND_...++
*fsctl explain* [*--pid* _PID_] [*--job* _ID_] [*--follow*] [*--json*] [*--all*] [_FILE_...]++
*fsctl doctor* [_PID_] [*--verbose*] [*--json*]++
*fsctl qualify* [_ADAPTER_] [*--json*]++
*fsctl stats* [*--json* | *--prometheus* | *--watch*]++
*fsctl marks* [_PID_] [*--json*]++
*fsctl policy* *get* | *list* | *set* [_NAME_] [*--diagnose=on*|*off*] [*--persist*]++
*fsctl log*++
*fsctl save* *--job* _ID_ *--uid* _UID_ [_DIRECTORY_]++
*fsctl* *--help* | *--version*

# COMMANDS

*run*
	Runs _COMMAND_ and its descendants on this node under a policy: *off*,
	*observe*, *copy*, *share* or *hide*. The default is *FORKSAFE_POLICY*, or else
	*share*. It adds libforksafe to *LD_PRELOAD* and sets *FORKSAFE_POLICY*.
	Signals, the standard streams and the exit status pass through. If the module
	is missing or closed to the user, or the node's policy is *off*, it says so once
	and runs _COMMAND_ unchanged. See *REPORTS DURING A JOB*.

	*--stacks*
		A report also gives the line that freed or protected the bad buffer. See *STACKS*.

	*--report-json* _FILE_
		Appends each report's first record to _FILE_, with its frames, as one line of
		JSON. *explain* _FILE_ prints it again.

	*--summary*
		Ends with what the job's forks shared, copied and saved, on standard error.
		See *THE SUMMARY*.

	*--summary-json* _FILE_
		Appends the summary to _FILE_ as one line of JSON, with or without *--summary*.
		If _FILE_ cannot be written, fsctl says so and the job goes on.

	*--ignore-dontfork*
		Children also get the memory to which the program, or a runtime such as ROCm,
		gave *MADV_DONTFORK*, pinned or not. That includes any that was kept from them
		on purpose, such as keys. A driver's own mappings stay out. It sets
		*FORKSAFE_DONTFORK*, and needs the library and the policy *copy*, *share* or
		*hide*; under another policy fsctl says so. *hide* still leaves pinned memory out.

	*--exec*
		_COMMAND_ takes fsctl's place and pid, and is not its child. Another process
		reports from beside it, so the last report and the summary may come after _COMMAND_ has ended,
		and what is reported only if the job fails is left to *explain*. The init of a
		pid namespace, or a subreaper, gets no reports. In a process that already
		leads a job, such as a task under the Slurm plugin, only a program that
		loads the library takes the new policy.

	*--report-only*
		For a launcher's plugin, such as Slurm's, and with no _COMMAND_. fsctl's parent
		has started a job on the descriptor that is fsctl's standard input. Standard
		output is a socket. fsctl leaves a reporter behind, writes the library's path to
		the socket, and exits. Within 5 s of that parent's end, the launcher sends one
		byte, which is zero if it ended well. The reporter shuts the socket down once it
		has printed all.

*explain*
	Shows recorded failures, oldest first, with one report for each problem. Then
	come the forks that were unsafe or wasteful, summed for each user and
	program, largest first. Until it is unloaded, the module keeps each user's
	last 1,024 failures, 64 such forks and 64 trial reads. With _FILE_ it reads
	files instead: see *MANY NODES*.

	*--pid* _PID_
		Only those in which _PID_ was the caller or the peer.

	*--job* _ID_
		Only those with _ID_ among the caller's or the peer's job ids. Slurm's
		can be _JOB_ or _JOB_._STEP_. PBS's and LSF's can be _JOB_ or
		_JOB_[_INDEX_], and PBS's may have the server's name.

	*--follow*
		Goes on to show new records until it is interrupted.

	*--all*
		Also UCX's trial reads.

*doctor*
	Tells whether it is safe to fork, and whether CMA works, on this node or in
	the process _PID_. It needs neither root nor the module. Each finding has a
	verdict (*ok*, *note*, *warning* or *problem*), its evidence and a remedy.

	For the node it examines the module and its hooks, the policy, the kernel's fork,
	the installed rdma-core, libfabric and UCX, Yama, seccomp, and the limits on locked
	memory, mappings and huge pages. It also makes a real CMA call between two children.

	For _PID_ it examines the libraries that are really loaded, the fork variables that
	the process started with, and what its fork would do and cost now. The manual's page
	_doctor.md_ lists the findings.

	*--verbose*
		The doctor leads with its answer, and shows the findings that are fine only
		with this option. *--json* always has them all.

*qualify*
	Prints a report for a site to send to forksafe's authors: the system, its adapters,
	the doctor's findings, and real forks with 2 MiB registered on _ADAPTER_, or on one
	adapter of each kind. Those run without forksafe, under *share* with no library, and as
	under *run*. It needs no root, changes no setting, and is safe beside running jobs. An
	adapter takes seconds, and at most a minute. If forksafe could not be tried, that is
	a problem.

*stats*
	Shows the node's counters, for all users, since the module was loaded.
	*--prometheus* prints them as metrics for the node exporter's textfile
	collector, and *--watch* as rates, one line a second.

*marks*
	Lists the fork-pinned ranges of _PID_, or of every process that you may see.
	A mark's source is *kernel* if the module saw the registration by itself, as it
	usually does under the library too. It is *program* if the process called
	*forksafe_mark*(3), or the library marked what the module could not. A process
	that was not wrapped has the policy *observe* until the node's policy protects it.

*policy*
	*get* prints the node's policy and *list* describes the choices. *set* needs
	CAP_SYS_ADMIN and lasts until the module is unloaded. With *--diagnose=off*
	no CMA call or crash is recorded. The module's parameters *policy* and
	*diagnose* set the same at load time, and *--persist* saves them in
	_/etc/modprobe.d/forksafe.conf_. It then warns of what would spoil the next
	load: a *blacklist* or *install* line, or a malformed option. If another file
	overrides the setting, the exit status is 1.

*log*
	Prints each record once as JSON until it is stopped, for
	_forksafe-journal.service_. It looks every 2 seconds, waits for the module, and
	does not keep it loaded. Each user may log 1,024 failures at once and then one
	a minute, and 64 unprotected forks and then one in ten minutes.

*save*
	For a scheduler's epilog; needs root. Saves the records of the job _ID_ that the
	user _UID_ may see, as _DIRECTORY_/_UID_/_ID_._HOST_._TIME_.jsonl, which only that
	user and root can read. _DIRECTORY_ is _/var/log/forksafe_ by default. A job with no
	records gets no file. Past 64 MiB, the user's oldest files are removed. The
	manual's page _monitoring.md_ says more of both commands.

A user sees the marks and records of their own processes only, and not of those
that are setuid or not dumpable. CAP_SYS_PTRACE sees all. Messages go to standard
error and start with "forksafe:". In names, paths and job ids, a backslash and any
byte that is not printable ASCII appear as \\xNN, in text and JSON alike.

# REPORTS DURING A JOB

*run* reports a bad buffer, a crash, a failed fork or a killed child on standard
error while the job runs. A refusal or a capped call, which a stack may handle, is reported only
if the job then fails. Trial reads and unsafe or wasteful forks never are. The manual's
page _causes.md_ explains a report's lines and each cause.

A report waits for more ranks until none has failed for 50 ms, and for 500 ms at
most. Any signal to fsctl, or the end of _COMMAND_, prints it at once, so only a
SIGKILL without warning can lose it. *explain* still has it then. If the problem
spreads later, one line gives the total as the job ends. At most 100 reports are
printed. Records that were dropped unread are counted aloud.

In *mpirun fsctl run* _app_ each rank has its own fsctl. On each node, the one
whose rank failed first reports for all, and waits as above before it exits, to
count them. So a refusal is not printed if that rank ends well and another fails
afterwards. The others hold back a failing exit status, so that the launcher does not kill
the first before it has printed: for a second, and for up to 20 more while it is at work on
the report. A signal ends that wait. The 20 seconds do not apply to *--exec* or the Slurm plugin.

# STACKS

*run* adds the failing call's stack to a report, which costs nothing until a call fails.
With *--stacks* it adds that of the *munmap*(2), *brk*(2), *mremap*(2) or *mprotect*(2) that
spoilt the buffer, even in another rank:

```
  call:  MPI_Recv, from exchange (halo.c:15), from main (halo.c:32)
  freed: free, from release_halo (halo.c:10), from main (halo.c:28)
```

A crash has *in* for *call*, and a protection *by* for *freed*. A stack starts with the library
function that the program called, and goes on with up to six of the program's own frames,
inlined ones too. "through" stands for a library's frames in between. Build with *-g* for
lines. Without it a frame is a file, an offset and a build id, which *addr2line*(1) turns into
a line, given the same build with its debug information. A separate file of that is found by
its link or under _/usr/lib/debug_. No server is asked.

Ranks that fail on one line make one report, and those on another line another. If each rank
has an fsctl of its own, the one report has the frames of the rank that it names.

No frame is guessed, so a function that ended in a tail call is missing. A stack ends early where:

- it is deeper than 60 KiB, or than 8 KiB for *freed*;
- code has no file, or no call frame information;
- a file has changed since it was mapped, or fsctl cannot read it, as when fsctl runs outside
  the program's container.

The stack of an unmap is not kept if:

- 14 later changes of a like size have come. The sizes are divided at 128 KiB, 1 MiB and 16 MiB;
- the process has unloaded a library since;
- the buffer's owner is in a job with no *--stacks*.

There is no stack at all for a crash that went through a signal handler, for a process that is
32-bit, not dumpable, under valgrind, or of another user or group, or from an fsctl that was built without
libdw. Unwinding gets 20 s, or 0.1 s once fsctl has a signal, and then the report comes
without it. So with an fsctl for each rank, a launcher that aborts at once can cost the
frames, where *fsctl run mpirun* keeps them. A job gets stacks for its first 2,048 failures.

*--stacks* costs each process of the job 512 KiB, and copies up to 8 KiB at each unmap and
*mprotect*(2): see _performance.md_. Stacks go to the job's own fsctl alone, and the node's
records have none.

# THE SUMMARY

```
forksafe: summary for pid 5409 (app) on node1, policy share
  forks:   9, of which 8 had pinned memory
  shared:  512 MiB, for which snapshots copied 64 MiB
  copied:  16 MiB, by the kernel
           16 MiB because it is in the main thread's stack
             (to share, take the buffer from malloc() or mmap())
  saved:   448 MiB of memory at the peak
           448 MiB of copying over all forks
```

It covers _COMMAND_ and its descendants on this node, until _COMMAND_ ends. The forks of
a nested *run* count in that one alone. Sizes are of pinned private memory, whichever
driver pinned it, and all but the peak are sums over the forks. A job whose forks had
none gets one line.

*forks*
	Children with an address space of their own, so neither threads nor those of
	*vfork*(2) and *posix_spawn*(3). fsctl's own are left out.

*failed*
	Forks that gave ENOMEM on pinned memory, or whose child was killed.

*shared*, *copied*
	What children got from snapshots, and what the kernel copied for them. Each
	reason for a copy follows, largest first, with its remedy.

*hidden*, *exposed*
	Marked memory that children lacked, which leaves out another driver's pins under
	*MADV_DONTFORK*; and what parents could lose to their children.

*saved*
	Against a copy for each child: the most memory that the living children of one
	process saved at once, which errs on the low side; and the copying avoided.

*help*
	What the policy kept from being shared. So *--policy observe* shows the most that
	*share* could act on, and changes no fork. Only a run under *share* shows what
	else is in the way.

In *mpirun fsctl run --summary* _app_ each rank prints its own, and
*fsctl run --summary mpirun* _app_ gives one for the ranks on this node. Ranks can append
to one _FILE_, but not from several nodes over NFS, which loses lines. This sums them:

```
jq -s 'map(.shared_bytes) | add' FILE
```

A _COMMAND_ that is killed has its summary too. A SIGTERM to fsctl brings it out at once,
since a SIGKILL may follow. If the job forks after that, a second one replaces the first.
A SIGKILL to fsctl without warning loses it.

One line says why if there is none: the module is missing or older than the option, the
policy is *off*, or *--exec* has no job of its own or no process to report from.

# MANY NODES

*explain* _FILE_... merges the output of *explain --json* from many nodes, and needs
no module. *-* is standard input.

```
srun --label --ntasks-per-node=1 fsctl explain --json --job 4242 >records 2>&1
pdsh -w node[1-1000] fsctl explain --json --job 4242 >records 2>&1
fsctl explain records
```

Clocks differ between nodes, so problems are ordered by kind, and only then by
time: bad buffers, crashes, failed forks and killed children; refusals and capped calls; calls
to a peer that had exited; unprotected forks. One bug on many nodes of a job gets
one report. With *--json* the records are printed in that order, each once.

Line prefixes, blank lines, CRLF, a byte-order mark, colour, repeated records and
other output change nothing. Nor do *jq .*, *jq -s*, *gzip*, or the JSON of journald,
Docker or another log around the records. *srun* breaks lines at 1,024 bytes, and
only with *--label* can the pieces be joined again.

Damaged records, files without a record and nodes that gave an error message are
named on standard error, and the rest is merged. The exit status is 1 after damage
or a file that cannot be read, and if input that is not empty gives no record and
does not say that there are none.

# COUNTERS

The first four are gauges. *stats --json* gives one object with these keys, and
with *causes*, which has the number of records for each cause.

*processes*, *marks*, *marked_bytes*
	Attached address spaces, their marks, and the marks' size, overlaps included.

*snapshot_bytes*
	Snapshots that are kept for the next fork to compare with.

*marks_made*
	Marks made so far.

*forks*, *forks_snapshotted*, *forks_failed*
	Forks of a process with marks, forks that took a snapshot, and children
	killed because their memory was incomplete.

*pages_compared*, *pages_copied*, *pages_mapped*, *pages_hidden*
	Pages compared with a snapshot, copied into one, given to children from one,
	and kept from children by *hide*.

*cma_faults*, *cma_probes*, *cma_missed*
	CMA calls that failed or were short; UCX's trial reads that failed, which is
	harmless; and calls that could not be followed.

*crashes*
	Crashes on a bad buffer.

*forks_unsafe*, *forks_wasteful*, *stock_hidden_bytes*, *stock_copied_bytes*
	Forks of pinned memory that hid it from the child or exposed
	the parent to losing it; forks that left it to the kernel's copy, under *share*
	too; and the bytes hidden and copied.

*registrations_missed*
	Registrations that the module saw but could not mark.

*records_dropped*
	Records displaced by newer ones, or lost for lack of memory.

# JSON

Later releases may add fields and names. Addresses are strings in hex.

*marks --json* gives one object whose *marks* is an array of objects with *pid*,
*command*, *policy*, *address*, *length*, *source* and *pinned_bytes*, the size of
the pages that are still mapped.

*doctor --json* gives one object with *format*, *host*, and for a process *pid* and
*command*. *verdict* is the worst of all verdicts, and *fork* and *cma* the worst on each
question. *findings* is an array of objects with *name*, *topic*, *verdict*, *summary*,
*evidence*, *remedies* and *facts*.

*run --report-json* gives records as *explain --json* does, with the object *stacks*. Its
arrays *call* and *change* have every frame, innermost first; *change* is empty if it was not
kept. A frame has *object*, and where they are known *function*, *file*, *line*, *inlined*,
*build_id* and *offset*.

*run --summary-json* gives one object a line, with *format*, *host*, *command*, and where
they are known *pid*, *rank* and *job_ids*. If there is no summary, *error* says why.
Otherwise it has *policy*, *forks*, *forks_pinned*, *forks_failed*, *shared_bytes*,
*snapshot_bytes*, *copied_bytes*, *hidden_bytes*, *exposed_bytes*, *peak_saved_bytes*,
*avoided_copy_bytes* and *shareable_bytes*, the figure of the line *help*. *copied_why* is an
object that divides *copied_bytes* among the details of _causes.md_. Of two lines with the
same *host* and *pid*, the later counts.

*explain --json* gives one object a line, for each record. A field that does not
apply, or is not known, is left out.

*format*, *host*, *serial*, *time*
	1; the host's name; the record's number on that host; and UTC as in RFC 3339.

*event*
	*cma-read*, *cma-write*, *registration*, *crash*, *exec*, *fork* for a killed child,
	*fork-failed* for a fork that gave ENOMEM, or *stock-fork* for one that hid
	pinned memory, exposed it or left it to the kernel's copy. For the last two,
	*detail* says why the memory was not shared.

*cause*, *detail*, *errno*, *signal*
	The names of the cause and its detail; the error, or 0 for a short count; and
	the signal of a crash.

*yama_ptrace_scope*
	Yama's level, when the record was read on its node.

*uid*, *pid*, *tid*, *command*, *rank*
	The caller, or the parent of the fork. A pid is as the reader sees it, or 0 if
	the reader cannot; a tid is as the thread knew itself.

*job_ids*, *run*
	An array of the caller's job ids, innermost launcher first; and the host's
	number for the *fsctl run* that it was under.

*policy*
	The policy of that job, or else of the node.

*peer_pid*, *peer_command*, *peer_rank*
	The other process, if the kernel let the call reach it.

*labels*, *peer_labels*
	Objects with the launchers' variables that give the ranks and job ids.

*asked_pid*, *requested_bytes*, *transferred_bytes*
	For a CMA call: the pid that the caller gave, and the sizes.

*local_address*, *remote_address*
	For one that reached its peer, but has no *buffer*: where it stopped on each side.

*awaited*
	For *call-cap*: true if the record is to be removed once the call is continued, or
	else replaced by one of *not-continued*.

*security_module*
	The name of the one that refused, if it is known.

*writable*, *mappings*
	For a registration: whether the device was to write; or for *map-count*, how many
	mappings the caller had.

*needed_bytes*, *pinned_bytes*, *limit_bytes*, *hard_limit_bytes*
	For *memlock-limit*: the size of the range's pages, what was pinned already, and the two
	limits. For *no-space*, *limit_bytes* is the size of the file system.

*hidden_bytes*, *copied_bytes*, *exposed_bytes*
	For *stock-fork*: pinned memory that the child lacks, that was copied for
	it, and that the parent can now lose.

*needed_bytes*, *limit_bytes*
	For *out-of-memory* and *no-room*: the size of the snapshot that did not fit,
	and the lowest limit of the caller's memory cgroups, if they have one.

*needed_bytes*, *available_bytes*, *huge_page_size*
	For *no-huge-page*: what the fork or the access needed from the hugetlb pool,
	what that had left for the caller just afterwards, and the size of its pages.

*buffer*
	If the bad buffer is known: *side* (*local* or *remote*), *owner_pid*, *iovec*
	(its index), *address*, *length* and *first_bad_address*. Only a CMA call has
	an iovec, and a registration its range; otherwise the index, address and length are zero,
	as the bad address is if no byte of a range is to blame. For *bad-iovec* the bad address
	is in the caller's array, and for *fork-failed* it is the start of the mapping that could
	not be copied. It can also have:

	*mapping*, or its neighbours *below* and *above*
		Each with *start*, *end*, *protection* and *name*. For *truncated-file*,
		also *file_size* and *file_offset*.

	*history*
		*action* (*unmap*, *remap*, *brk*, *protect*, *dontfork*, *hide* or *driver*), *tid*,
		*age_ns*, and the range's *start* and *end*. For the last, *driver* names its file.

	*history_lost*
		If the last change may not have been kept: how many *changes* were not, and
		the *age_ns* of the last of them.

	*overflow*
		*short_by_bytes* further on, the address would be in the mapping from *start*
		to *end*, so an int may have overflowed.

	*gpu*, *at_gpu*
		The name of a GPU's device node that the owner has mapped, and whether that is
		at or next to the bad address.

# ENVIRONMENT

*FORKSAFE_POLICY*
	The policy of *run*, if it has no *--policy*. An unknown one is ignored, with
	a warning. Where the node's policy protects, the module also obeys it for a program
	that has no library: *observe* leaves that program's forks to the stock stack.

*FORKSAFE_DONTFORK*
	With the value *ignore*, the library acts as under *run --ignore-dontfork*.

*NO_COLOR*
	Output to a terminal is coloured unless this is set and not empty, or *TERM* is
	*dumb*.

# EXIT STATUS

*0*
	Success.

*1*
	An error that is not listed here.

*2*
	Bad arguments.

*3*
	The module is not loaded, or is too old.

*4*
	Permission denied.

*5*
	*doctor* or *qualify* found a problem.

*run* ends as _COMMAND_ does, or with *125* if fsctl itself fails, *126* if
_COMMAND_ cannot be executed, and *127* if it is not found.

# NOTES

Built with json-c 0.13, as on RHEL 8, *explain* cannot read an integer above 2^63 - 1 from a
_FILE_. A report takes it for 2^64 - 1, and *--json* gives it back as 2^63 - 1.

Where the kernel has no *pidfd_open*(2), as on RHEL 8, *run --exec* and the Slurm plugin
need /proc, and have one more process, which looks for the job's end ten times a second.

# SEE ALSO

*forksafe_mark*(3), *forksafe*(4), *process_vm_readv*(2), *ibv_fork_init*(3)
