/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM forksafe

#if !defined(FORKSAFE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define FORKSAFE_TRACE_H

#include <linux/tracepoint.h>

#include "forksafe.h"

/* The numbers in these events are those of the enums in forksafe.h. */

DECLARE_EVENT_CLASS(forksafe_range,
		    TP_PROTO(const struct forksafe_mark_entry *mark),
		    TP_ARGS(mark),
		    TP_STRUCT__entry(__field(u64, address)
				     __field(u64, length)
				     __field(u32, source)),
		    TP_fast_assign(__entry->address = mark->address;
				   __entry->length = mark->length;
				   __entry->source = mark->source;),
		    TP_printk("address=0x%llx length=%llu source=%u", __entry->address,
			      __entry->length, __entry->source));

DEFINE_EVENT(forksafe_range, forksafe_mark,
	     TP_PROTO(const struct forksafe_mark_entry *mark),
	     TP_ARGS(mark));

DEFINE_EVENT(forksafe_range, forksafe_unmark,
	     TP_PROTO(const struct forksafe_mark_entry *mark),
	     TP_ARGS(mark));

/* A process with marks has forked. */
TRACE_EVENT(forksafe_fork,
	    TP_PROTO(pid_t child, u32 policy, bool killed),
	    TP_ARGS(child, policy, killed),
	    TP_STRUCT__entry(__field(pid_t, child)
			     __field(u32, policy)
			     __field(bool, killed)),
	    TP_fast_assign(__entry->child = child;
			   __entry->policy = policy;
			   __entry->killed = killed;),
	    TP_printk("child=%d policy=%u killed=%d", __entry->child, __entry->policy,
		      __entry->killed));

/* A failure is being recorded. */
TRACE_EVENT(forksafe_fault,
	    TP_PROTO(const struct forksafe_record *facts),
	    TP_ARGS(facts),
	    TP_STRUCT__entry(__field(u64, address)
			     __field(u32, event)
			     __field(u32, cause)
			     __field(u32, side)
			     __field(u32, error)),
	    TP_fast_assign(__entry->address = facts->address;
			   __entry->event = facts->event;
			   __entry->cause = facts->cause;
			   __entry->side = facts->side;
			   __entry->error = facts->error;),
	    TP_printk("event=%u cause=%u side=%u address=0x%llx error=%u", __entry->event,
		      __entry->cause, __entry->side, __entry->address, __entry->error));

#endif /* FORKSAFE_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH base
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
