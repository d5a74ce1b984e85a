using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;

namespace Reader;

static class Locations
{
    /// <summary>
    /// Takes an assembly instead of a trace. A line per method with code in its PDB: its token, and
    /// the file and line at which System.Reflection.Metadata has it begin.
    /// </summary>
    [Verb("locations")]
    static void Run(string path, Options options)
    {
        using var assembly = new PEReader(File.OpenRead(path));
        if (!assembly.TryOpenAssociatedPortablePdb(path, each => File.Exists(each) ? File.OpenRead(each) : null,
                out MetadataReaderProvider? provider, out _))
        {
            throw new FileNotFoundException($"{path} has no PDB");
        }
        MetadataReader pdb = provider!.GetMetadataReader();
        foreach (MethodDebugInformationHandle handle in pdb.MethodDebugInformation)
        {
            MethodDebugInformation method = pdb.GetMethodDebugInformation(handle);
            SequencePoint[] points = method.GetSequencePoints().Where(point => !point.IsHidden).ToArray();
            MethodDefinitionHandle[] methods = [handle.ToDefinitionHandle(), method.GetStateMachineKickoffMethod()];
            foreach (MethodDefinitionHandle each in methods.Where(each => !each.IsNil && points.Length > 0))
            {
                Program.Print(new
                {
                    token = MetadataTokens.GetToken(each),
                    file = pdb.GetString(pdb.GetDocument(points[0].Document).Name),
                    line = points.Where(point => point.Document == points[0].Document).Min(point => point.StartLine),
                });
            }
        }
    }
}
