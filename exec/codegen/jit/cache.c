/* Each object is a file named after its key. Keys are spread over subfolders that each get an equal
 * share of the bound, so that keeping to it never means listing the whole cache. A file is written
 * as KEY.new, which is also locked as the claim, and then renamed. */
#include "exec/codegen/jit/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum { SUBFOLDERS = 64, MOST_BYTES = 256 << 20, KEY_DIGITS = sizeof(sm_code_key) - 1 };
enum { STALE_SECONDS = 3600 }; /* a file that is read gets a new date if its own is older */

typedef struct {
    char magic[12];
    uint32_t crc; /* of the key and the object */
} file_header;

typedef struct {
    char text[KEY_DIGITS + 16];
} file_name;

static file_header header_of(const sm_code_key *key, sm_bytes object)
{
    const uLong crc = crc32_z(0, (const Bytef *)key->text, KEY_DIGITS);
    return (file_header){"shardmill 1",
                         (uint32_t)crc32_z(crc, (const Bytef *)object.data, object.size)};
}

static file_name subfolder_of(const sm_code_key *key)
{
    const char digits[] = {key->text[0], key->text[1], 0};
    file_name name;
    snprintf(name.text, sizeof name.text, "%02lx", strtoul(digits, NULL, 16) % SUBFOLDERS);
    return name;
}

static file_name new_file_of(const sm_code_key *key)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%s.new", key->text);
    return name;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

/* Opens a file or folder that only this user can have written, or else gives -1. */
static int open_private(int folder, const char *name, int flags, struct stat *status)
{
    const int file = openat(folder, name, flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR);
    if (file >= 0 && fstat(file, status) == 0 && status->st_uid == geteuid() &&
        !(status->st_mode & (S_IWGRP | S_IWOTH)) &&
        ((flags & O_DIRECTORY) || S_ISREG(status->st_mode)))
        return file;
    close_if_open(file);
    return -1;
}

static int open_folder(int parent, const char *name)
{
    struct stat status;
    return open_private(parent, name, O_RDONLY | O_DIRECTORY, &status);
}

/* The folder */

/* Gives the length of the start of the path that must exist already, or -1 if there is no path. */
static int find_path(char path[PATH_MAX])
{
    const char *own = secure_getenv("SHARDMILL_CACHE"), *shared = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (own)
        return *own && snprintf(path, PATH_MAX, "%s", own) < PATH_MAX ? 0 : -1;
    if (shared && *shared == '/')
        return snprintf(path, PATH_MAX, "%s/shardmill/code", shared) < PATH_MAX ? 0 : -1;
    /* Under sudo, the home may be another user's. */
    struct stat status;
    if (home && *home == '/' && stat(home, &status) == 0 && status.st_uid == geteuid() &&
        snprintf(path, PATH_MAX, "%s/.cache/shardmill/code", home) < PATH_MAX)
        return (int)strlen(home);
    return -1;
}

sm_code_cache sm_code_cache_open(void)
{
    char path[PATH_MAX];
    const int existing = find_path(path);
    if (existing < 0)
        return (sm_code_cache){-1, 0};
    for (char *slash = path + existing; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    mkdir(path, S_IRWXU);
    return (sm_code_cache){open_folder(AT_FDCWD, path), MOST_BYTES};
}

void sm_code_cache_close(const sm_code_cache *cache)
{
    close_if_open(cache->folder);
}

/* Reading */

static bool read_object(int file, size_t file_size, const sm_code_key *key, sm_bytes *out)
{
    file_header header;
    if (file_size <= sizeof header || file_size > MOST_BYTES ||
        read(file, &header, sizeof header) != sizeof header)
        return false;
    const size_t size = file_size - sizeof header;
    char *object = malloc(size);
    if (object && read(file, object, size) == (ssize_t)size) {
        *out = (sm_bytes){object, size};
        const file_header expected = header_of(key, *out);
        if (memcmp(&header, &expected, sizeof header) == 0)
            return true;
    }
    free(object);
    return false;
}

bool sm_code_cache_read(const sm_code_cache *cache, const sm_code_key *key, sm_bytes *out)
{
    const int folder = open_folder(cache->folder, subfolder_of(key).text);
    struct stat status;
    const int file = open_private(folder, key->text, O_RDONLY | O_NOFOLLOW, &status);
    const bool found = file >= 0 && read_object(file, (size_t)status.st_size, key, out);
    if (found && time(NULL) - status.st_mtime > STALE_SECONDS)
        futimens(file, NULL);
    close_if_open(file);
    close_if_open(folder);
    return found;
}

/* Writing */

/* A file system that has no locks lets every process write. The checksum guards against a mix. */
bool sm_code_cache_claim(const sm_code_cache *cache, const sm_code_key *key, sm_cache_claim *out)
{
    const file_name subfolder = subfolder_of(key), name = new_file_of(key);
    mkdirat(cache->folder, subfolder.text, S_IRWXU);
    const int folder = open_folder(cache->folder, subfolder.text);
    struct stat opened, named;
    const int file = open_private(folder, name.text, O_WRONLY | O_CREAT | O_NOFOLLOW, &opened);
    *out = (sm_cache_claim){folder, file, *key, cache->most_bytes / SUBFOLDERS};
    if (file < 0)
        return true;
    const bool busy = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    /* The last holder may have renamed the file since it was opened here. */
    if (!busy && fstatat(folder, name.text, &named, 0) == 0 && named.st_ino == opened.st_ino)
        return true;
    close(file);
    close(folder);
    return false;
}

/* Only files that are named as the cache names them are ever deleted. */
static bool is_cached_file(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           (!name[KEY_DIGITS] || strcmp(name + KEY_DIGITS, ".new") == 0);
}

/* Deletes the oldest file if the folder holds more than `most_bytes`, and says whether it did. */
static bool evict(DIR *listing, int64_t most_bytes)
{
    int64_t total = 0;
    double oldest = 0;
    file_name victim = {""};
    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (!is_cached_file(entry->d_name) ||
            fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        total += (status.st_size / 4096 + 1) * 4096;
        const double date = (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec;
        if (!victim.text[0] || date < oldest) {
            oldest = date;
            memcpy(victim.text, entry->d_name, strlen(entry->d_name) + 1);
        }
    }
    return total > most_bytes && unlinkat(dirfd(listing), victim.text, 0) == 0;
}

/* Writing past the limit on a file's size would raise SIGXFSZ. */
static bool write_object(const sm_cache_claim *claim, sm_bytes object)
{
    const file_header header = header_of(&claim->key, object);
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && sizeof header + object.size <= limit.rlim_cur &&
           ftruncate(claim->file, 0) == 0 &&
           write(claim->file, &header, sizeof header) == sizeof header &&
           write(claim->file, object.data, object.size) == (ssize_t)object.size;
}

void sm_code_cache_settle(const sm_cache_claim *claim, const sm_bytes *object)
{
    if (claim->file < 0) {
        close_if_open(claim->folder);
        return;
    }
    const file_name name = new_file_of(&claim->key);
    const bool stored = object && write_object(claim, *object) &&
                        renameat(claim->folder, name.text, claim->folder, claim->key.text) == 0;
    if (!stored)
        unlinkat(claim->folder, name.text, 0);
    close(claim->file);
    DIR *listing = stored ? fdopendir(claim->folder) : NULL;
    while (listing && evict(listing, claim->most_bytes))
        continue;
    if (listing)
        closedir(listing);
    else
        close(claim->folder);
}
