from .delta import GlobalDeltaModel as GlobalDeltaModel, PatchDeltaModel as PatchDeltaModel
