/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM dlfs

#if !defined(DLFS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define DLFS_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(dlfs_file_read,
	    TP_PROTO(struct inode *inode, loff_t position, ssize_t result),
	    TP_ARGS(inode, position, result),
	    TP_STRUCT__entry(__field(dev_t, dev)
			     __field(u64, ino)
			     __field(loff_t, position)
			     __field(ssize_t, result)),
	    TP_fast_assign(__entry->dev = inode->i_sb->s_dev;
			   __entry->ino = inode->i_ino;
			   __entry->position = position;
			   __entry->result = result;),
	    TP_printk("dev %u:%u ino %llu position %lld result %zd", MAJOR(__entry->dev),
		      MINOR(__entry->dev), __entry->ino, __entry->position, __entry->result));

TRACE_EVENT(dlfs_cache_miss,
	    TP_PROTO(dev_t dev, u32 chunk, u32 start, u32 length, bool whole),
	    TP_ARGS(dev, chunk, start, length, whole),
	    TP_STRUCT__entry(__field(dev_t, dev)
			     __field(u32, chunk)
			     __field(u32, start)
			     __field(u32, length)
			     __field(bool, whole)),
	    TP_fast_assign(__entry->dev = dev;
			   __entry->chunk = chunk;
			   __entry->start = start;
			   __entry->length = length;
			   __entry->whole = whole;),
	    TP_printk("dev %u:%u chunk %u start %u length %u whole %d", MAJOR(__entry->dev),
		      MINOR(__entry->dev), __entry->chunk, __entry->start, __entry->length,
		      __entry->whole));

TRACE_EVENT(dlfs_member_read,
	    TP_PROTO(dev_t dev, u32 member, u64 offset, u32 length),
	    TP_ARGS(dev, member, offset, length),
	    TP_STRUCT__entry(__field(dev_t, dev)
			     __field(u32, member)
			     __field(u64, offset)
			     __field(u32, length)),
	    TP_fast_assign(__entry->dev = dev;
			   __entry->member = member;
			   __entry->offset = offset;
			   __entry->length = length;),
	    TP_printk("dev %u:%u member %u offset %llu length %u", MAJOR(__entry->dev),
		      MINOR(__entry->dev), __entry->member, __entry->offset, __entry->length));

TRACE_EVENT(dlfs_member_done,
	    TP_PROTO(dev_t dev, u32 member, int status),
	    TP_ARGS(dev, member, status),
	    TP_STRUCT__entry(__field(dev_t, dev)
			     __field(u32, member)
			     __field(int, status)),
	    TP_fast_assign(__entry->dev = dev;
			   __entry->member = member;
			   __entry->status = status;),
	    TP_printk("dev %u:%u member %u status %d", MAJOR(__entry->dev), MINOR(__entry->dev),
		      __entry->member, __entry->status));

TRACE_EVENT(dlfs_checksum_error,
	    TP_PROTO(struct inode *inode, u32 member, u32 chunk),
	    TP_ARGS(inode, member, chunk),
	    TP_STRUCT__entry(__field(dev_t, dev)
			     __field(u64, ino)
			     __field(u32, member)
			     __field(u32, chunk)),
	    TP_fast_assign(__entry->dev = inode->i_sb->s_dev;
			   __entry->ino = inode->i_ino;
			   __entry->member = member;
			   __entry->chunk = chunk;),
	    TP_printk("dev %u:%u ino %llu member %u chunk %u", MAJOR(__entry->dev),
		      MINOR(__entry->dev), __entry->ino, __entry->member, __entry->chunk));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
