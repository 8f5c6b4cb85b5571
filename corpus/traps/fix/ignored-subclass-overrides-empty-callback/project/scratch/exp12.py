from vit import PatchNet


class Model(PatchNet):
    def on_patches(self, patches):
        self.patches = patches

    def regulariser(self):
        return self.patches.var((2, 3)).mean()
