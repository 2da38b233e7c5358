// Modules, libraries and the linker, whose output is the file that STANDIN_LINKED names.
#include <string.h>

#include "modules.h"

#define CODE_SIZE PAGE
#define SYSCALL_SUPPORT (148 * MIB)

static const void *loaded_image;
const void *standin_loaded_image(void) { return loaded_image; }

static char *read_file(const char *path, size_t *size) {
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file) return NULL;
    char *bytes = calloc(1, MIB);
    *size = fread(bytes, 1, MIB, file);
    return fclose(file), bytes;
}

int cuLinkCreate_v2(unsigned count, int *names, void **values, void **out) { return current ? OK : INVALID_CONTEXT; }
int cuLinkAddData_v2(void *link, int kind, void *data, size_t size, const char *name, unsigned count, int *names, void **values) { return OK; }
int cuLinkComplete(void *link, void **out, size_t *size) { return (*out = read_file(getenv("STANDIN_LINKED"), size)) ? OK : INVALID_IMAGE; }
int cuLinkDestroy(void *link) { return OK; }

static Elf64_Shdr *sections(CUmodule module) { return (Elf64_Shdr *)(module->image + ((Elf64_Ehdr *)module->image)->e_shoff); }
static void *data(CUmodule module, size_t section) { return module->image + sections(module)[section].sh_offset; }

// In every cubin the names are section 2 and the symbols section 3.
static Elf64_Sym *symbol(CUmodule module, const char *name) {
    if (!module->image) return NULL;
    Elf64_Sym *symbols = data(module, 3);
    for (size_t i = 0; i < sections(module)[3].sh_size / sizeof *symbols; i++)
        if (!strcmp((char *)data(module, 2) + symbols[i].st_name, name)) return &symbols[i];
    return NULL;
}

static Elf64_Rela *relocations(CUmodule module, size_t section, size_t *count) {
    for (size_t i = 0; i < ((Elf64_Ehdr *)module->image)->e_shnum; i++)
        if (sections(module)[i].sh_type == SHT_RELA && sections(module)[i].sh_info == section)
            return *count = sections(module)[i].sh_size / sizeof(Elf64_Rela), data(module, i);
    return *count = 0, NULL;
}

static Elf64_Sym *target(CUmodule module, Elf64_Rela *relocation) { return (Elf64_Sym *)data(module, 3) + ELF64_R_SYM(relocation->r_info); }
static uint64_t address_of(CUmodule module, Elf64_Sym *function) { return (uint64_t)module + function->st_shndx * MIB; }

uint64_t return_address(CUmodule module, const char *function, const char *callee) {
    size_t count;
    Elf64_Rela *calls = relocations(module, symbol(module, function)->st_shndx, &count);
    for (size_t i = 0; i < count; i++)
        if (target(module, &calls[i]) == symbol(module, callee)) return address_of(module, symbol(module, function)) + calls[i].r_offset + 16;
    abort();
}

// Of all the variables, only an instrumented module's link is given its value.
static int load(CUmodule module) {
    module->context = current;
    Elf64_Sym *link = symbol(module, "gpuheap_link");
    if (link) {
        size_t count;
        module->link_size = link->st_size;
        module->link = memcpy(malloc(link->st_size), (char *)data(module, link->st_shndx) + link->st_value, link->st_size);
        Elf64_Rela *places = relocations(module, link->st_shndx, &count);
        for (size_t i = 0; i < count; i++)
            module->link[(places[i].r_offset - link->st_value) / 8] = address_of(module, target(module, &places[i]));
    }
    size_t size = CODE_SIZE + (link ? SYSCALL_SUPPORT : 0);
    return current->overhead += size, take_memory(current->device, size);
}

// It reads cubins and takes any other image on trust. With STANDIN_REFUSES_CUBINS it takes only those others.
static int open_image(CUmodule *out, const void *image) {
    int cubin = image && !memcmp(image, ELFMAG, SELFMAG);
    if (!image || (cubin && (getenv("STANDIN_REFUSES_CUBINS") || ((Elf64_Ehdr *)image)->e_shoff > MIB))) return INVALID_IMAGE;
    *out = calloc(1, sizeof **out);
    (*out)->image = cubin ? (char *)image : NULL;
    return loaded_image = image, OK;
}

int cuModuleLoadData(CUmodule *out, const void *image) {
    LOCKED;
    return !current ? INVALID_CONTEXT : open_image(out, image) ?: load(*out);
}

int cuModuleLoad(CUmodule *out, const char *path) {
    size_t size;
    return cuModuleLoadData(out, read_file(path, &size));
}

int cuModuleUnload(CUmodule module) {
    LOCKED;
    return module->context->overhead -= CODE_SIZE, take_memory(module->context->device, -CODE_SIZE);
}

int cuLibraryLoadData(CUlibrary *out, const void *image, void *a, void *b, unsigned c, void *d, void *e, unsigned f) { return open_image(out, image); }

int cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) {
    for (*out = module->functions; *out; *out = (*out)->next)
        if (!strcmp((*out)->name, name)) return OK;
    *out = malloc(sizeof **out);
    **out = (struct Function){module, strdup(name), 48 * KIB, module->functions};
    return module->functions = *out, OK;
}

int cuLibraryGetKernel(CUfunction *out, CUlibrary library, const char *name) { return cuModuleGetFunction(out, library, name); }

CUfunction in_context(CUfunction function) {
    CUmodule library = function->module, module = library->next;
    if (library->context) return function;
    while (module && module->context != current) module = module->next;
    if (!module) {
        module = calloc(1, sizeof *module);
        *module = (struct Module){.image = library->image, .next = library->next};
        load(library->next = module);
    }
    return cuModuleGetFunction(&function, module, function->name), function;
}

int cuKernelGetFunction(CUfunction *out, CUfunction kernel) {
    LOCKED;
    return !kernel || kernel->module->context ? INVALID_VALUE : (*out = in_context(kernel), OK);
}

int cuFuncGetModule(CUmodule *out, CUfunction function) { return function ? *out = function->module, OK : INVALID_VALUE; }
int cuFuncGetName(const char **out, CUfunction function) { return *out = function->name, OK; }

int cuModuleGetGlobal_v2(CUdeviceptr *out, size_t *size, CUmodule module, const char *name) {
    return module->link ? *out = (CUdeviceptr)module->link, *size = module->link_size, OK : NOT_FOUND;
}
