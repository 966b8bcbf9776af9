// SPDX-License-Identifier: MIT
/* Values as text, and back. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ctl/util/phrase.h"

#define NS_PER_SECOND 1000000000ULL

struct phrase phrase(const char *format, ...)
{
	struct phrase result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);
	return result;
}

/* Plain ASCII is safe in any terminal and in JSON. Other bytes become \xNN. */
struct phrase printable(const char *untrusted)
{
	struct phrase result = {};
	size_t length = 0;

	for (; *untrusted && length + sizeof("\\xNN") <= sizeof(result.text); untrusted++) {
		unsigned char byte = *untrusted;

		if (byte >= ' ' && byte <= '~' && byte != '\\')
			result.text[length++] = (char)byte;
		else
			length += snprintf(result.text + length, sizeof("\\xNN"), "\\x%02x", byte);
	}
	return result;
}

struct phrase size_phrase(__u64 bytes)
{
	static const char prefixes[] = "KMGTPE";
	double value = (double)bytes / 1024;
	size_t i;

	if (bytes < 1024)
		return phrase("%llu byte%s", bytes, bytes == 1 ? "" : "s");
	/* A larger value would be printed as 1024.0. */
	for (i = 0; value >= 1023.95; i++)
		value /= 1024;
	return phrase("%.*f %ciB", value == (double)(int)value ? 0 : 1, value, prefixes[i]);
}

struct phrase time_phrase(__u64 time_ns)
{
	time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
	char text[32] = "";
	struct tm utc;

	if (gmtime_r(&seconds, &utc))
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &utc);
	return phrase("%s.%06lluZ", text, time_ns % NS_PER_SECOND / 1000);
}

/* As in /proc/PID/maps. */
struct phrase protection_phrase(__u32 map_flags)
{
	return phrase("%c%c%c%c", map_flags & FORKSAFE_MAP_READ ? 'r' : '-',
		      map_flags & FORKSAFE_MAP_WRITE ? 'w' : '-',
		      map_flags & FORKSAFE_MAP_EXEC ? 'x' : '-',
		      map_flags & FORKSAFE_MAP_SHARED ? 's' : 'p');
}

struct phrase duration_phrase(__u64 ns)
{
	if (ns < 1000000)
		return phrase("%llu us", ns / 1000);
	if (ns < NS_PER_SECOND)
		return phrase("%.1f ms", (double)ns / 1e6);
	return phrase("%.1f s", (double)ns / 1e9);
}

/* An address is a string in JSON too, because many parsers round a number beyond 53 bits. */
struct phrase address_phrase(__u64 address)
{
	return phrase("0x%llx", address);
}

static size_t hex_digits(const char *text)
{
	return strspn(text, "0123456789abcdefABCDEF");
}

bool parse_printable(const char *text, char *bytes, size_t size)
{
	size_t length;

	for (length = 0; *text && length + 1 < size; length++) {
		if (!strncmp(text, "\\x", 2) && hex_digits(text + 2) >= 2) {
			const char digits[] = { text[2], text[3], '\0' };

			bytes[length] = (char)strtol(digits, NULL, 16);
			text += strlen("\\xNN");
		} else {
			bytes[length] = *text++;
		}
		if (!bytes[length])
			return false;
	}
	if (!size)
		return false;
	bytes[length] = '\0';
	return !*text;
}

/* Accepts any form of RFC 3339, since a log collector may have rewritten the time. */
bool parse_time(const char *text, __u64 *time_ns)
{
	struct tm local = {}, zone = {};
	__u64 fraction = 0, unit = NS_PER_SECOND;
	time_t seconds;
	int day;

	text = strptime(text, "%Y-%m-%dT%T", &local) ?: strptime(text, "%Y-%m-%d %T", &local);
	if (!text)
		return false;
	if (*text == '.')
		for (text++; isdigit((unsigned char)*text); text++) {
			unit /= 10;
			fraction += unit * (*text - '0');
		}
	text = strptime(text, "%z", &zone);

	/* timegm() turns the 30th of February into a day in March. */
	day = local.tm_mday;
	seconds = timegm(&local) - zone.tm_gmtoff;
	*time_ns = seconds * NS_PER_SECOND + fraction;
	return text && !*text && day == local.tm_mday &&
	       (__u64)seconds <= (~0ULL - fraction) / NS_PER_SECOND;
}

bool parse_address(const char *text, __u64 *address)
{
	size_t digits = strncmp(text, "0x", 2) ? 0 : hex_digits(text + 2);

	*address = strtoull(text, NULL, 16);
	return digits && digits <= 16 && !text[2 + digits];
}

bool parse_protection(const char *text, __u32 *map_flags)
{
	for (*map_flags = 0; *map_flags < 2 * FORKSAFE_MAP_SHARED; ++*map_flags)
		if (!strcmp(protection_phrase(*map_flags).text, text))
			return true;
	return false;
}
