/* Listens to NVTX as Nsight Systems does, and prints what it hears. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <unistd.h>

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static int push(const char *text) { return dprintf(STDOUT_FILENO, "(%s ", text); }
static int pop(void) { return dprintf(STDOUT_FILENO, ") "); }
static void end(nvtxRangeId_t id) { dprintf(STDOUT_FILENO, "%d] ", (int)id); }

static nvtxRangeId_t start(const nvtxEventAttributes_t *event) {
    dprintf(STDOUT_FILENO, "[%s ",
            event->messageType == NVTX_MESSAGE_TYPE_REGISTERED ? event->message.ascii : "?");
    return 7;
}

static const char *register_text(nvtxDomainHandle_t domain, const char *text) {
    return domain ? NULL : text;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE_RangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end;
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)register_text;
    return 1;
}
